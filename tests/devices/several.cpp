// Replicas and shards, with one device listed several times.
#include "tests/support/cases.hpp"
#include "tests/support/selection.hpp"

namespace gpuann::test {
namespace {

constexpr std::initializer_list<int32_t> kDistributions = {GPUANN_DISTRIBUTION_REPLICAS,
                                                           GPUANN_DISTRIBUTION_SHARDS};

std::string repeated(const std::string& device, int times) {
  return times == 1 ? device : text(device, ",", repeated(device, times - 1));
}

Call on_device(const std::string& device) {
  return all_in(is_gpu(device) ? Memory::gpu_unaligned : Memory::host);
}

}  // namespace

TEST_SUITE_BEGIN("devices");

DEVICE_CASE("a context reports each of its devices") {
  const gpuann_context_info info = Context(repeated(device, 3)).info();
  CHECK(info.device_count == 3);
  CHECK(info.gpu_count == (is_gpu(device) ? 3 : 0));
  CHECK(std::string(info.devices) == repeated(device, 3));
}

DEVICE_CASE("replicas and shards give the answers of one device") {
  const Matrix queries = clustered(151, 24, 2);
  for (const int32_t metric : kMetrics) {
    const Index one = Index::build(
        Context(device), clustered(4000, 24, 1),
        {.metric = metric, .lists = 16, .subquantizers = 6, .refine = GPUANN_ON, .probes = 3},
        shuffled(sequence(4000, 0, 5), 3));
    // So shallow a re-ranking shows whether the shards agree on their candidates first.
    for (const int32_t rerank : {GPUANN_OFF, 25}) {
      const gpuann_search_options options{.rerank = rerank};
      const Reference reference(one, queries, 20, options);
      for (const int32_t distribution : kDistributions) {
        NOTE("distribution ", distribution);
        const Context context(repeated(device, 2 + metric % 2));
        const Index several = one.copy_to(context, {.distribution = distribution});
        CHECK(several.info().rows == 4000);
        CHECK(reference.accepts(several.search(queries, 20, options, on_device(device))));
        CHECK(reference.accepts(several.search_in_batches(queries, 1, 20, options)));
        CHECK(reference.accepts(
            Index::load(Context(device), several.save()).search(queries, 20, options)));
      }
    }
  }
}

DEVICE_CASE("replicas and shards are trained and filled in place") {
  for (const int32_t distribution : kDistributions) {
    NOTE("distribution ", distribution);
    CHECK(agrees(repeated(device, 2),
                 {.index = {.lists = 16, .refine = GPUANN_ON, .distribution = distribution},
                  .adds = 5,
                  .memory = Memory::gpu}));
  }
}

DEVICE_CASE("shards probe the lists that one device would") {
  // Most lists have one row or none, so each shard sees other lists empty.
  Index one(Context(device), 8, {.lists = 100, .probes = 4});
  one.train(normal(1000, 8, 1));
  Index shards =
      one.copy_to(Context(repeated(device, 3)), {.distribution = GPUANN_DISTRIBUTION_SHARDS});
  const Matrix queries = normal(100, 8, 2);
  for (const int64_t rows : {1, 1, 5, 60}) {
    const Matrix vectors = normal(rows, 8, 3 + one.info().rows);
    one.add(vectors);
    shards.add(vectors);
    CHECK(Reference(one, queries, 20).accepts(shards.search(queries, 20)));
  }
}

DEVICE_CASE("exact search on several devices gives the bytes of one") {
  const Context one(device);
  const Context several(repeated(device, 3));
  Matrix vectors = clustered(1500, 16, 1);
  vectors.append(Matrix(vectors));  // ties that fall to different devices
  for (const int32_t metric : kMetrics) {
    for (const int64_t count : {1, 100}) {
      const Matrix queries = clustered(count, 16, 2);
      const Hits expected = one.knn(metric, vectors, queries, 11);
      CHECK(same_bytes(several.knn(metric, vectors, queries, 11, on_device(device)), expected));
      for (const int32_t distribution : kDistributions) {
        const Index flat = Index::build(
            several, vectors,
            {.kind = GPUANN_KIND_FLAT, .metric = metric, .distribution = distribution});
        CHECK(same_bytes(flat.search(queries, 11), expected));
      }
    }
  }
  CHECK(searches_exactly(several, GPUANN_METRIC_L2, vectors.slice(0, 2), vectors.slice(0, 2), 5));
  CHECK(every_method_selects(several, awkward_rows(kPatterns, 100, 3), 5));
}

DEVICE_CASE("a failed add changes no replica and no shard") {
  const Matrix vectors = clustered(1000, 8, 1);
  Matrix bad = clustered(1000, 8, 2);
  bad.row(999)[0] = kNaN;
  for (const int32_t distribution : kDistributions) {
    Index index = Index::build(Context(repeated(device, 2)), vectors,
                               {.lists = 4, .probes = 4, .distribution = distribution});
    const Hits before = index.search(vectors.slice(0, 10), 2000);
    CHECK(REFUSED(index.add(bad), "row 999 "));
    for (const int64_t id : {0, 1, 999}) CHECK(REFUSED(index.add(bad.slice(0, 1), {id}), text(id)));
    CHECK(same_bytes(index.search(vectors.slice(0, 10), 2000), before));
  }
}

TEST_CASE("cuda: shards split the rows and replicas repeat them") {
  const Index one =
      Index::build(Context("cuda"), normal(1'000'000, 8, 1), {.kind = GPUANN_KIND_FLAT});
  const Context two("cuda:0,cuda:0");
  const auto bytes = [&](int32_t distribution) {
    return one.copy_to(two, {.distribution = distribution}).info().gpu_vector_bytes;
  };
  constexpr uint64_t kVectorBytes = uint64_t{1'000'000} * 8 * sizeof(float);
  CHECK(bytes(GPUANN_DISTRIBUTION_REPLICAS) >= 2 * kVectorBytes);
  CHECK(bytes(GPUANN_DISTRIBUTION_SHARDS) < bytes(GPUANN_DISTRIBUTION_REPLICAS) * 2 / 3);
}

// ---- Merging

DEVICE_CASE("merging keeps an id once at its best distance") {
  const Context context(device);
  const std::vector<Hits> parts = {
      {4, {9, 4, 7, -1}, {1, 2, 5, kInfinity}, {3}},
      {4, {-1, -1, -1, -1}, Floats(4, kInfinity), {0}},
      {4, {7, 3, 9, 8}, {0.5F, 2, 3, 4}, {4}},
  };
  CHECK(same_bytes(context.merge(0, parts), {4, {7, 9, 3, 4}, {0.5F, 1, 2, 2}, {4}}));
  CHECK(same_bytes(context.merge(0, {parts[0], parts[0]}), parts[0]));
  CHECK(same_bytes(context.merge(0, {parts[1]}), parts[1]));

  const std::vector<Hits> products = {
      {3, {5, 6, -1}, {2, -1, -kInfinity}, {2}},
      {3, {6, -1, -1}, {3, -kInfinity, -kInfinity}, {1}},
  };
  CHECK(same_bytes(context.merge(GPUANN_METRIC_INNER_PRODUCT, products),
                   {3, {6, 5, -1}, {3, 2, -kInfinity}, {2}}));
}

DEVICE_CASE("merging the searches of parts gives the search of the whole") {
  const Context context(device);
  const Matrix vectors = clustered(900, 8, 1);
  Matrix queries = clustered(50, 8, 2);
  queries.row(7)[0] = kNaN;
  for (const int32_t metric : kMetrics) {
    for (const int64_t k : {1, 30, 1000}) {
      std::vector<Hits> parts;
      for (const auto& [first, rows] : {std::pair{0, 5}, {5, 500}, {400, 500}}) {
        const Index part =
            Index::build(context, vectors.slice(first, rows),
                         {.kind = GPUANN_KIND_FLAT, .metric = metric}, sequence(rows, first));
        parts.push_back(part.search(queries, k));
      }
      CHECK(same_bytes(context.merge(metric, parts, on_device(device)),
                       context.knn(metric, vectors, queries, k)));
    }
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
