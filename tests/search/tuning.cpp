// Tuning for a recall. Which of the passing settings is the fastest is a matter of timing, and so
// is not tested; that none of them could be much lower is.
#include <future>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kDimension = 16;
constexpr int64_t kK = 5;

Matrix some_vectors(int64_t rows, uint64_t seed) {
  return clustered(rows, kDimension, seed, 20, 1);
}

Index coarse_index(const Context& context, const Matrix& vectors, int32_t refine = GPUANN_ON,
                   int32_t metric = GPUANN_METRIC_L2) {
  return Index::build(
      context, vectors,
      {.metric = metric, .lists = 32, .subquantizers = 8, .bits = 4, .refine = refine});
}

struct Request {
  double recall = 0.9;
  Matrix queries;  // with no rows, they are drawn
  int64_t drawn = 200;
  Ids true_ids;
  int64_t k = kK;
  gpuann_tuning_options options{};
  Call call;
};

gpuann_tuning tune(const Index& index, const Request& request) {
  const bool draws = request.queries.rows == 0;
  const Input input(request.queries, request.call.queries);
  const auto options = sized(request.options);
  const auto call = sized(request.call.options);
  auto tuning = sized<gpuann_tuning>();
  checked(gpuann_index_tune, index.get(), draws ? nullptr : input.data(), request.queries.type,
          draws ? request.drawn : request.queries.rows,
          request.true_ids.empty() ? nullptr : request.true_ids.data(), request.k, request.recall,
          &options, &tuning, &call);
  return tuning;
}

gpuann_search_options options_of(const gpuann_tuning& tuning) {
  return {.probes = tuning.probes, .rerank = tuning.rerank};
}

void set_defaults(Index& index, int32_t probes, int32_t rerank) {
  index.set_search_defaults({.probes = probes, .rerank = rerank});
}

}  // namespace

TEST_SUITE_BEGIN("tuning");

DEVICE_CASE("tuned settings reach the target and little more") {
  const Matrix vectors = some_vectors(2000, 1);
  const Matrix queries = some_vectors(200, 2);
  const Matrix others = some_vectors(300, 3);
  for (const int32_t metric : kMetrics) {
    const Index index = coarse_index(Context(device), vectors, GPUANN_ON, metric);
    const BruteForce truth(metric, vectors, queries, kK);
    const BruteForce other_truth(metric, vectors, others, kK);
    for (const double target : {0.7, 0.95}) {
      NOTE("metric ", metric, ", target ", target);
      const gpuann_tuning tuning = tune(index, {.recall = target, .queries = queries});
      CHECK(tuning.reached == 1);
      CHECK(tuning.recall_bound >= target);
      CHECK(tuning.recall > tuning.recall_bound);
      CHECK(tuning.queries_per_second > 0);
      gpuann_search_options options = options_of(tuning);
      CHECK(truth.recall_of(index.search(queries, kK, options)) == doctest::Approx(tuning.recall));
      CHECK(other_truth.recall_of(index.search(others, kK, options)) >= target - 0.02);

      REQUIRE(options.rerank > kK);
      options.rerank /= 2;
      CHECK(truth.recall_of(index.search(queries, kK, options)) < tuning.recall);
    }
  }
}

// Each would find itself at once, and so reach any recall of its first neighbour with no effort.
DEVICE_CASE("drawn rows are left out of their own results") {
  const Matrix vectors = some_vectors(2000, 1);
  const Matrix queries = some_vectors(400, 2);
  const Index index = coarse_index(Context(device), vectors);
  for (const int32_t batch : {1, 500}) {
    const gpuann_tuning tuning = tune(index, {.k = 1, .options = {.batch = batch}});
    CHECK(tuning.reached == 1);
    CHECK(BruteForce(GPUANN_METRIC_L2, vectors, queries, 1)
              .recall_of(index.search(queries, 1, options_of(tuning))) >= 0.87);
  }
}

DEVICE_CASE("an index with no vectors is tuned on the caller's truth") {
  const Context context(device);
  const Matrix vectors = some_vectors(2000, 1);
  const Matrix queries = fitted_to(some_vectors(200, 2), GPUANN_TYPE_F16);
  const Index index = coarse_index(context, vectors, GPUANN_OFF);
  const Ids true_ids = context.knn(0, vectors, queries, kK).ids;
  const BruteForce truth(GPUANN_METRIC_L2, vectors, queries, kK);
  const Call call = all_in(is_gpu(device) ? Memory::gpu : Memory::host);

  const gpuann_tuning low =
      tune(index, {.recall = 0.3, .queries = queries, .true_ids = true_ids, .call = call});
  CHECK(low.reached == 1);
  CHECK(low.rerank == GPUANN_OFF);
  CHECK(low.probes < 8);

  const gpuann_tuning high =
      tune(index, {.recall = 0.99, .queries = queries, .true_ids = true_ids});
  CHECK(high.reached == 0);
  CHECK(high.probes < 32);
  CHECK(high.recall >= truth.recall_of(index.search(queries, kK, {.probes = 32})) - 1e-9);
}

DEVICE_CASE("a sample too small to prove the target gets settings that miss nothing in it") {
  const Index index = coarse_index(Context(device), some_vectors(500, 1));
  for (const Request& request : {Request{.recall = 0.5, .queries = some_vectors(2, 2), .k = 1},
                                 Request{.recall = 1, .queries = some_vectors(50, 2)}}) {
    const gpuann_tuning tuning = tune(index, request);
    CHECK(tuning.reached == 0);
    CHECK(tuning.recall == 1);
    CHECK(tuning.recall_bound >= 0);
  }
}

DEVICE_CASE("tuning counts a row in two lists once") {
  const Matrix vectors = some_vectors(2000, 1);
  const Matrix queries = some_vectors(100, 2);
  const Index index = Index::build(
      Context(device), vectors, {.kind = GPUANN_KIND_AUTO, .lists = 32, .second_list = GPUANN_ON});
  const gpuann_tuning tuning = tune(index, {.queries = queries});
  CHECK(tuning.reached == 1);
  CHECK(BruteForce(GPUANN_METRIC_L2, vectors, queries, kK)
            .recall_of(index.search(queries, kK, options_of(tuning))) ==
        doctest::Approx(tuning.recall));
  CHECK(tune(index, {}).reached == 1);
}

DEVICE_CASE("tuning follows a filter") {
  const Context context(device);
  const Matrix vectors = some_vectors(3000, 1);
  const Matrix queries = some_vectors(100, 2);
  const Index index = coarse_index(context, vectors);
  const Ids allowed = sequence(1000, 0, 3);
  const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, allowed);
  const gpuann_tuning tuning =
      tune(index, {.queries = queries, .options = {.filter = filter.get()}});
  CHECK(tuning.reached == 1);
  gpuann_search_options options = options_of(tuning);
  options.filter = filter.get();
  CHECK(BruteForce(GPUANN_METRIC_L2, vectors.gather(allowed), queries, kK, allowed)
            .recall_of(index.search(queries, kK, options)) == doctest::Approx(tuning.recall));

  const Filter nothing(context, GPUANN_FILTER_ALLOW_IDS, {});
  CHECK(REFUSED(tune(index, {.options = {.filter = nothing.get()}}), "true neighbour"));
}

// The rows are more than one round of the truth takes, so its merging counts too.
DEVICE_CASE("an exact index needs no settings") {
  const Context context(device + "," + device, {.scratch_bytes = 16 * kMiB});
  const Index index =
      Index::build(context, clustered(9000, 256, 1),
                   {.kind = GPUANN_KIND_FLAT, .distribution = GPUANN_DISTRIBUTION_SHARDS});
  Matrix queries = clustered(10, 256, 2);
  queries.row(3)[0] = kNaN;
  for (const Request& request :
       {Request{.recall = 1, .drawn = 10}, Request{.recall = 1, .queries = queries}}) {
    const gpuann_tuning tuning = tune(index, request);
    CHECK(tuning.reached == 1);
    CHECK(tuning.recall == 1);
    CHECK(tuning.probes == 0);
    CHECK(tuning.rerank == 0);
  }
}

DEVICE_CASE("an index with fewer rows than k and than the sample is tuned") {
  const Index index = coarse_index(Context(device), some_vectors(40, 1));
  CHECK(tune(index, {.drawn = 0, .k = 100}).reached == 1);
}

DEVICE_CASE("while an index is tuned changes wait and searches do not") {
  const Matrix vectors = some_vectors(500, 1);
  Index index = coarse_index(Context(device), vectors);
  std::future<void> change;
  Progress meanwhile = [&](int64_t, int64_t) {
    if (!change.valid()) change = std::async(std::launch::async, [&] { index.remove({0}); });
    const auto search = [&] { return index.search(vectors.slice(0, 1), 1).ids; };
    CHECK(std::async(std::launch::async, search).get() == Ids{0});
    return false;
  };
  tune(index, {.drawn = 50, .call = reporting_to(meanwhile)});
  change.get();
  CHECK(index.info().rows == 499);
}

DEVICE_CASE("tuning can be cancelled") {
  const Index index = coarse_index(Context(device), some_vectors(500, 1));
  for (const int64_t reports : {0, 3}) {
    gpuann_cancel_token token{};
    Progress progress = [&, left = reports](int64_t, int64_t) mutable {
      if (left-- == 0) gpuann_cancel(&token);
      return false;
    };
    Call call = reporting_to(progress);
    call.options.cancel = &token;
    CHECK(FAILS(GPUANN_CANCELLED, tune(index, {.call = call})));
  }
}

DEVICE_CASE("search defaults serve searches and are saved") {
  const Context context(device);
  const Matrix queries = some_vectors(50, 2);
  Index index = coarse_index(context, some_vectors(1000, 1));
  const Bytes untouched = index.save();
  for (const int32_t rerank : {7, GPUANN_OFF}) {
    const Hits wanted = index.search(queries, kK, {.probes = 2, .rerank = rerank});
    const Hits wider = index.search(queries, kK, {.probes = 9, .rerank = 50});
    set_defaults(index, 2, rerank);
    CHECK(same_bytes(Index::load(context, index.save()).search(queries, kK), wanted));
    CHECK(same_bytes(index.search(queries, kK, {.probes = 9, .rerank = 50}), wider));
    CHECK(index.search(queries, 9).counts == Ids(50, 9));
  }
  CHECK(index.copy_to(context, {.rerank = 11}).options().rerank == 11);
  set_defaults(index, 0, 0);
  CHECK(index.save() == untouched);
}

TEST_CASE("bad arguments of tuning are refused") {
  const Context context("cpu");
  const Matrix vectors = some_vectors(100, 1);
  const Matrix query = vectors.slice(0, 1);
  Index index = coarse_index(context, vectors);
  for (const double recall : {0.0, -1.0, 95.0, double{kNaN}}) {
    CHECK(REFUSED(tune(index, {.recall = recall}), "recall", "at most 1"));
  }
  CHECK(REFUSED(tune(index, {.k = 0}), "k is 0"));
  CHECK(REFUSED(tune(index, {.drawn = -1}), "count is -1"));
  CHECK(REFUSED(tune(index, {.drawn = 1 << 30}), "count is 1073741824"));
  CHECK(REFUSED(tune(index, {.options = {.batch = -1}}), "batch is -1"));
  CHECK(REFUSED(tune(index, {.true_ids = {1}}), "true_ids", "queries is NULL"));
  CHECK(REFUSED(tune(index, {.queries = query, .true_ids = {777}, .k = 1}), "true_ids holds 777"));
  CHECK(REFUSED(checked(gpuann_index_tune, index.get(), nullptr, 0, 0, nullptr, 1, 0.9, nullptr,
                        nullptr, nullptr),
                "tuning is NULL"));
  CHECK(REFUSED(tune(Index(context, kDimension), {}), "no rows"));
  CHECK(REFUSED(set_defaults(index, -1, 0), "probes is -1"));
  CHECK(REFUSED(set_defaults(index, 0, -2), "rerank is -2"));

  Index codes_only = coarse_index(context, vectors, GPUANN_OFF);
  CHECK(REFUSED(tune(codes_only, {.queries = query}), "true_ids is NULL", "refine"));
  CHECK(REFUSED(set_defaults(codes_only, 1, 10), "rerank is 10", "refine"));
  CHECK(REFUSED(Index(context, kDimension, {.rerank = 10}), "rerank is 10", "refine"));
}

TEST_SUITE_END();

}  // namespace gpuann::test
