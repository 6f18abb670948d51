// Searches that may find only some of the rows.
#include <optional>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr std::initializer_list<int32_t> kKinds = {GPUANN_FILTER_ALLOW_IDS, GPUANN_FILTER_DENY_IDS,
                                                   GPUANN_FILTER_ALLOW_BITS,
                                                   GPUANN_FILTER_DENY_BITS};

// A filter of any kind that, of the ids 0 to rows - 1, lets `allowed` through.
Filter allowing(const Context& context, int32_t kind, const Ids& allowed, int64_t rows,
                const Call& call = {}) {
  const bool denies = kind == GPUANN_FILTER_DENY_IDS || kind == GPUANN_FILTER_DENY_BITS;
  return {context, kind, denies ? without(sequence(rows), allowed) : allowed, call};
}

Ids random_subset(int64_t rows, int64_t count) {
  Ids ids = shuffled(sequence(rows), count);
  ids.resize(count);
  return sorted(ids);
}

// Under each scan, every query gets as many hits as it can, all of them allowed.
Verdict finds_allowed(const std::string& device, const Index& index, const Matrix& queries,
                      int64_t k, gpuann_search_options options, const Ids& allowed) {
  Verdict verdict{true, describe(index)};
  const int64_t count = std::min(k, std::ssize(allowed));
  for (const int32_t scan : scans_of(device)) {
    options.scan = scan;
    const Hits hits = index.search(queries, k, options);
    const Ids unwanted = without(without(hits.ids, allowed), {-1});
    const std::string label = text(scan_name(scan), " scan of ", queries.rows, " queries");
    verdict.include(well_formed(hits, index.options().metric), label);
    verdict.include({unwanted.empty(), text("denied ids ", listed(unwanted))}, label);
    verdict.include({hits.counts == Ids(queries.rows, count),
                     text("counts ", listed(hits.counts), ", and not ", count)},
                    label);
  }
  return verdict;
}

}  // namespace

TEST_SUITE_BEGIN("filters");

DEVICE_CASE("a filtered search is the search of an index of the allowed rows") {
  constexpr int64_t kRows = 6000;
  const Matrix vectors = clustered(kRows, 16, 1);
  const Matrix queries = clustered(200, 16, 2);
  Random random(1);
  for (const Layout& layout : every_layout(device)) {
    const Context context(layout.devices);
    Index index(context, 16, layout.options);
    index.train(vectors.slice(0, 600));
    index.add(vectors, shuffled(sequence(kRows), 1));
    for (const int64_t count : {5900, 3000, 60}) {
      const Ids allowed = random_subset(kRows, count);
      const int32_t kind = random.pick(kKinds);
      NOTE("kind ", kind, " allows ", count);
      const Filter filter = allowing(context, kind, allowed, kRows);
      CHECK(finds_allowed(device, index, queries, 10, {.filter = filter.get()}, allowed));
      CHECK(every_scan_agrees(device, index, queries, 10, {.filter = filter.get()}));

      // Stored vectors would let the filtered search be exact where the other is not.
      if (layout.options.refine == GPUANN_ON) continue;
      Index subset = index.copy_to(Context("cpu:reference"));
      subset.remove(without(sequence(kRows), allowed));
      CHECK(
          Reference(subset, queries, 10, {.probes = kAllProbes})
              .accepts(index.search(queries, 10, {.probes = kAllProbes, .filter = filter.get()})));
    }
  }
}

DEVICE_CASE("re-ranking keeps its recall among the allowed rows at any share") {
  constexpr int64_t kRows = 40'000;
  const Matrix vectors = clustered(kRows, 16, 1, 200);
  const Matrix queries = clustered(300, 16, 2, 200);
  const Context context(device);
  Index index(context, 16, {.refine = GPUANN_ON, .expected_rows = kRows});
  index.train(vectors.slice(0, 4000));
  index.add(vectors);
  const Index fixed = with_fixed_probes(index.copy_to(context));
  for (const int64_t count : {20'000, 4000, 400, 40}) {
    const Ids allowed = random_subset(kRows, count);
    const Filter filter(context, GPUANN_FILTER_ALLOW_BITS, allowed);
    const BruteForce truth(GPUANN_METRIC_L2, vectors.gather(allowed), queries, 10, allowed, 100);
    for (const int32_t scan : scans_of(device)) {
      NOTE(count, " allowed, ", scan_name(scan), " scan of ", describe(index));
      CHECK(truth.recall_of(fixed.search(queries, 10, {.scan = scan, .filter = filter.get()})) >=
            0.95);
    }
    CHECK(truth.recall_of(index.search(queries, 10, {.filter = filter.get()})) >= 0.95);
  }
}

DEVICE_CASE("exact search under a filter agrees with brute force at any batch size") {
  constexpr int64_t kRows = 30'000;
  const Matrix vectors = clustered(kRows, 32, 1);
  const Matrix queries = clustered(1000, 32, 2);
  const Context context(device);
  for (const int32_t metric : kMetrics) {
    const Index index =
        Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT, .metric = metric});
    for (const int64_t count : {15'000, 300}) {
      const Ids allowed = random_subset(kRows, count);
      const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, allowed);
      for (const int64_t batch : {1, 1000}) {
        const Matrix asked = queries.slice(0, batch);
        CHECK(BruteForce(metric, vectors.gather(allowed), asked, 10, allowed, 40)
                  .accepts(index.search(asked, 10, {.filter = filter.get()})));
      }
    }
  }
}

EVERY_DEVICE_CASE("a filter that allows a few rows gives exactly those") {
  constexpr int64_t kRows = 10'003;
  const Matrix vectors = clustered(kRows, 8, 1);
  const Matrix queries = clustered(100, 8, 2);
  const Context context(device);
  for (const int32_t refine : {GPUANN_OFF, GPUANN_ON}) {
    Index index(context, 8, {.lists = 30, .bits = 4, .refine = refine, .probes = 1});
    index.train(vectors.slice(0, 600));
    index.add(vectors);
    for (const int64_t count : {0, 1, 3, 9}) {
      const Ids allowed = sequence(count, kRows - 1 - 1000 * (count - 1), 1000);
      for (const int32_t kind : kKinds) {
        NOTE("kind ", kind, " allows ", listed(allowed));
        const Filter filter = allowing(context, kind, allowed, kRows);
        const gpuann_search_options options{.rerank = GPUANN_OFF, .filter = filter.get()};
        CHECK(finds_allowed(device, index, queries, 10, options, allowed));
        CHECK(finds_allowed(device, index, queries.slice(0, 1), 10, options, allowed));
        if (refine == GPUANN_OFF || count == 0) continue;
        CHECK(BruteForce(GPUANN_METRIC_L2, vectors.gather(allowed), queries, 10, allowed, 5)
                  .accepts(index.search(queries, 10, options)));
      }
    }
  }
}

EVERY_DEVICE_CASE("probing widens until k allowed rows are found") {
  constexpr int64_t kNear = 3000;
  const Context context(device);
  const Matrix queries = normal(10, 8, 3);
  // The second is too many rows to answer exactly, and k is more than one of their lists holds.
  for (const auto& [far, k] : {std::pair<int64_t, int64_t>{20, 5}, {20'000, 1500}}) {
    Matrix vectors = normal(kNear, 8, 1);
    vectors.append(scaled(normal(far, 8, 2), 10, 100));
    const Index index = Index::build(Context("cpu"), vectors, {.lists = 50, .bits = 4});
    const Ids allowed = sequence(far, kNear);
    const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, allowed);
    CHECK(finds_allowed(device, index.copy_to(context), queries, k,
                        {.probes = 1, .filter = filter.get()}, allowed));
  }
}

DEVICE_CASE("one filter serves several indexes and follows their changes") {
  const Matrix vectors = clustered(600, 16, 1);
  const Matrix queries = vectors.slice(0, 3);
  std::optional<Context> context(device);
  const Filter filter(*context, GPUANN_FILTER_ALLOW_IDS, {5, 5, 7, 9, 1000});
  const gpuann_search_options options{.filter = filter.get()};
  context.reset();
  for (const Layout& layout : every_layout(device)) {
    Index index = Index::build(Context(layout.devices), vectors, layout.options);
    CHECK(finds_allowed(device, index, queries, 10, options, {5, 7, 9}));
    index.remove({0, 1, 7});
    CHECK(finds_allowed(device, index, queries, 10, options, {5, 9}));
    index.upsert(normal(3, 16, 2), {9, 1000, 1001});
    CHECK(finds_allowed(device, index, queries, 10, options, {5, 9, 1000}));
  }
}

EVERY_DEVICE_CASE("filters take ids of 63 bits and ids past the end of a bitset") {
  const Ids ids = {0, 6, 7, 8, (int64_t{1} << 32U) + 6, int64_t{1} << 62U};
  const Context context(device);
  const Matrix vectors = normal(6, 4, 1);
  const Index index = Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT}, ids);
  const auto found = [&](int32_t kind, const Ids& named) {
    const Filter filter(context, kind, named);
    return sorted(index.search(vectors.slice(0, 1), 10, {.filter = filter.get()}).ids_of(0));
  };
  CHECK(found(GPUANN_FILTER_ALLOW_BITS, {6}) == Ids{6});
  CHECK(found(GPUANN_FILTER_DENY_BITS, {6}) == without(ids, {6}));
  CHECK(found(GPUANN_FILTER_ALLOW_IDS, {ids[4], ids[5]}) == Ids{ids[4], ids[5]});
  CHECK(found(GPUANN_FILTER_DENY_IDS, {6, ids[5]}) == without(ids, {6, ids[5]}));
}

DEVICE_CASE("under a filter a bad query alone gets no hits") {
  const Context context(device);
  const Index index = Index::build(context, clustered(2000, 8, 1), {.bits = 4});
  Matrix queries = clustered(3, 8, 2);
  queries.row(1)[0] = kNaN;
  for (const int64_t count : {20, 1900}) {
    const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, sequence(count));
    CHECK(index.search(queries, 10, {.filter = filter.get()}).counts == Ids{10, 0, 10});
  }
}

TEST_CASE("cuda: a filter is made from host or GPU memory") {
  const Context context("cuda");
  const Matrix vectors = clustered(300, 8, 1);
  const Index index = Index::build(context, vectors, {.bits = 4});
  for (const Memory memory : {Memory::gpu_unaligned, Memory::pinned, Memory::managed}) {
    for (const int32_t kind : kKinds) {
      NOTE("kind ", kind, " in ", name_of(memory), " memory");
      const Filter filter = allowing(context, kind, {3, 299}, 300, all_in(memory));
      const Hits hits = index.search(vectors, 4, {.filter = filter.get()}, all_in(memory));
      CHECK(sorted(hits.ids_of(299)) == Ids{3, 299});
    }
  }
}

// Growing the lists moves their pages' entries, and undoing the add does not move them back.
DEVICE_CASE("a prepared filter stays right after an add has failed") {
  constexpr int64_t kRows = 3000;
  const Context context(device);
  const Matrix queries = clustered(100, 16, 2);
  Index index = Index::build(context, clustered(kRows, 16, 1), {.lists = 16});
  const Ids allowed = random_subset(kRows, kRows / 2);
  const Filter filter = allowing(context, GPUANN_FILTER_ALLOW_IDS, allowed, kRows);
  const Hits before = index.search(queries, 10, {.filter = filter.get()});

  Ids ids = sequence(4 * kRows, kRows);
  ids.back() = 7;
  CHECK(REFUSED(index.add(clustered(4 * kRows, 16, 3), ids), "id 7"));
  CHECK(index.search(queries, 10, {.filter = filter.get()}).ids == before.ids);
  CHECK(finds_allowed(device, index, queries, 10, {.filter = filter.get()}, allowed));
}

// Changes of a few rows are followed in place; the rest, and a long wait, prepare it anew.
EVERY_DEVICE_CASE("a prepared filter follows writes") {
  constexpr int64_t kIds = 900;
  const Matrix vectors = clustered(kIds, 16, 1);
  Random random(1);
  for (const Layout& layout : every_layout(device)) {
    const Context context(layout.devices);
    Index index = Index::build(context, vectors.slice(0, 512), layout.options);
    Contents contents(vectors.slice(0, 512), sequence(512));
    const Ids allowed = random_subset(kIds, random.pick({100, 600}));
    const Filter filter = allowing(context, random.pick(kKinds), allowed, kIds);
    for (int step = 0; step < 25; ++step) {
      for (int writes = step == 20 ? 300 : random.pick({1, 1, 3}); writes > 0; --writes) {
        Ids ids(random.pick<size_t>({1, 1, 8}));
        for (int64_t& id : ids) id = random.below(kIds);
        if (random.below(3) == 0) {
          REQUIRE(index.remove(ids) == contents.remove(ids));
        } else {
          const Matrix rows = vectors.slice(random.below(kIds - 8), std::ssize(ids));
          REQUIRE(index.upsert(rows, ids) == contents.upsert(rows, ids));
        }
      }
      NOTE("step ", step, " of ", describe(index));
      const Hits hits =
          index.search(vectors.slice(step, 1), kIds, {.probes = 1, .filter = filter.get()});
      REQUIRE(sorted(hits.ids_of(0)) == without(allowed, without(allowed, contents.ids())));
    }
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
