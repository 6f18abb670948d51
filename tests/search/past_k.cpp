// Cursors, and search by radius.
#include <algorithm>
#include <optional>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

// Points 0, 1, 2, ... on a line, each with its place as its id, so that distances are exact.
Index number_line(const Context& context, int64_t rows, int32_t metric = 0) {
  Matrix points = filled(rows, 1, 0);
  for (int64_t i = 0; i < rows; ++i) points.values[i] = static_cast<float>(i);
  return Index::build(context, points, {.kind = GPUANN_KIND_FLAT, .metric = metric});
}

}  // namespace

TEST_SUITE_BEGIN("past k");

DEVICE_CASE("a cursor gives every row once in every layout") {
  const Matrix vectors = clustered(1500, 16, 1);
  const Matrix query = clustered(1, 16, 2);
  const Ids ids = sequence(1500, 2, 3);
  for (const Layout& layout : every_layout(device)) {
    const Context context(layout.devices);
    const Index index = Index::build(context, vectors, layout.options, ids);
    NOTE(describe(index));
    for (const int64_t k : {7, 500, 1501}) CHECK(sorted(Cursor(index, query).rest(k)) == ids);

    Cursor cursor(index, query, {.probes = 1});
    const Hits first = cursor.next(10);
    CHECK(well_formed(first, index.options().metric));
    CHECK(sorted(cursor.rest(100)) == without(ids, first.ids));
    CHECK(cursor.next(3).counts == Ids{0});

    const Ids denied = sequence(700, 2, 6);
    const Filter filter(context, GPUANN_FILTER_DENY_IDS, denied);
    CHECK(sorted(Cursor(index, query, {.filter = filter.get()}).rest(64)) == without(ids, denied));
  }
}

EVERY_DEVICE_CASE("an exact cursor goes by distance and then id") {
  const Index index = number_line(Context(device), 3000);
  const Matrix query = filled(1, 1, 1000);  // rows tie in pairs
  const Ids expected = index.search(query, 3000).ids;
  CHECK(Ids(expected.begin(), expected.begin() + 3) == Ids{1000, 999, 1001});
  for (const int64_t k : {1, 2, 999}) CHECK(Cursor(index, query).rest(k) == expected);
}

DEVICE_CASE("the first hits of a cursor with re-ranking are the nearest") {
  const Matrix vectors = clustered(5000, 16, 1);
  const Matrix queries = clustered(20, 16, 2);
  const Index index = Index::build(Context(device), vectors, {.refine = GPUANN_ON});
  Hits hits;
  for (int64_t query = 0; query < queries.rows; ++query) {
    Cursor cursor(index, queries.slice(query, 1));
    Hits pages;
    for (int page = 0; page < 10; ++page) pages.append(cursor.next(10));
    hits.append({100, pages.ids, pages.distances, {100}});
  }
  CHECK(BruteForce(GPUANN_METRIC_L2, vectors, queries, 100).recall_of(hits) >= 0.9);
}

DEVICE_CASE("a cursor goes past the largest k through rows that all tie") {
  const int64_t rows = limits().max_k + 5000;
  const Index index = Index::build(Context(device), filled(rows, 2, 1), {.kind = GPUANN_KIND_FLAT});
  CHECK(Cursor(index, filled(1, 2, 0)).rest(30'000) == sequence(rows));
}

DEVICE_CASE("a cursor gives each lasting row once while others change") {
  const Matrix vectors = clustered(2000, 8, 1);
  const Matrix query = clustered(1, 8, 2);
  const Ids lasting = sequence(1000, 0, 2);
  Index index = Index::build(Context(device), vectors, {.bits = 4, .refine = GPUANN_ON});
  Cursor cursor(index, query);
  Ids seen;
  for (int64_t step = 0; step < 20; ++step) {
    const Ids page = cursor.next(40).ids_of(0);
    seen.insert(seen.end(), page.begin(), page.end());
    index.remove(sequence(20, 1 + 100 * step, 2));
    index.upsert(clustered(30, 8, 3 + step, 1), sequence(30, 1 + 2 * step, 64));
    if (step == 10) index.retrain({.lists = 7});
  }
  const Ids rest = cursor.rest(300);
  seen.insert(seen.end(), rest.begin(), rest.end());
  seen = sorted(seen);
  CHECK(without(lasting, seen) == Ids{});
  CHECK((std::ranges::adjacent_find(seen) == seen.end()));
}

DEVICE_CASE("a cursor outlives its index and its filter and its context") {
  std::optional<Cursor> cursor;
  {
    const Context context(device);
    const Filter filter(context, GPUANN_FILTER_DENY_IDS, {1});
    cursor.emplace(number_line(context, 4), filled(1, 1, 0),
                   gpuann_search_options{.filter = filter.get()});
  }
  CHECK(cursor->rest(1) == Ids{0, 2, 3});
}

EVERY_DEVICE_CASE("a cursor of a bad query or of an empty index gives nothing") {
  const Context context(device);
  CHECK(Cursor(number_line(context, 4), filled(1, 1, kNaN)).rest(2) == Ids{});
  CHECK(Cursor(Index(context, 1), filled(1, 1, 0)).rest(2) == Ids{});
}

EVERY_DEVICE_CASE("a range holds its edge and any number of rows") {
  const Context context(device);
  const Index index = number_line(context, 3000);
  const std::vector<Hits> near = index.search_range({4, 1, {10, kNaN, -50, 0}}, 4);
  CHECK(near[0].ids == Ids{10, 9, 11, 8, 12});
  CHECK(near[0].distances == Floats{0, 1, 1, 4, 4});
  CHECK(near[1].ids == Ids{});
  CHECK(near[2].ids == Ids{});
  CHECK(near[3].ids == Ids{0, 1, 2});
  CHECK(index.search_range(filled(1, 1, 0), kInfinity)[0].ids == sequence(3000));
  CHECK(index.search_range(filled(1, 1, 0), -1)[0].ids == Ids{});
  CHECK(index.search_range(filled(0, 1, 0), 1).empty());

  const Index products = number_line(context, 10, GPUANN_METRIC_INNER_PRODUCT);
  CHECK(products.search_range(filled(1, 1, 2), 14)[0].ids == Ids{9, 8, 7});
}

DEVICE_CASE("a range may hold more rows than the largest k") {
  const int64_t rows = limits().max_k + 5000;
  const Index index = Index::build(Context(device), filled(rows, 2, 1), {.kind = GPUANN_KIND_FLAT});
  CHECK(index.search_range(filled(1, 2, 0), 2)[0].ids == sequence(rows));
}

DEVICE_CASE("a range is the start of a long search in every layout") {
  constexpr int64_t kRows = 1500;
  const Matrix vectors = clustered(kRows, 16, 1);
  const Matrix queries = clustered(12, 16, 2);
  for (const Layout& layout : every_layout(device)) {
    const Context context(layout.devices);
    const Index index = Index::build(context, vectors, layout.options);
    const Filter filter(context, GPUANN_FILTER_DENY_BITS, sequence(300, 0, 5));
    const gpuann_search_options options{.probes = kAllProbes, .filter = filter.get()};
    const Hits all = index.search(queries, kRows, options);
    const float radius = all.distances[300];
    const std::vector<Hits> ranges = index.search_range(queries, radius, options);

    // In half precision, two searches may put a row near the edge on either side of it.
    const float sign = index.options().metric == GPUANN_METRIC_INNER_PRODUCT ? -1 : 1;
    const float margin = std::abs(radius) / 50;
    for (int64_t query = 0; query < queries.rows; ++query) {
      NOTE("query ", query, ", radius ", radius, ", ", describe(index));
      const auto within = [&](float limit) {
        Ids ids = all.ids_of(query);
        ids.resize(std::ranges::count_if(all.distances_of(query),
                                         [&](float score) { return sign * score <= limit; }));
        return ids;
      };
      CHECK(well_formed(ranges[query], index.options().metric));
      CHECK(without(within(sign * radius - margin), ranges[query].ids) == Ids{});
      CHECK(without(ranges[query].ids, within(sign * radius + margin)) == Ids{});
    }
  }
}

DEVICE_CASE("a range that does not fit says how much room it needs") {
  const Index index = number_line(Context(device), 100);
  const Floats queries = {0, 50};
  const Buffer ids(Memory::host, 7, sizeof(int64_t));
  const Buffer distances(Memory::host, 7, sizeof(float));
  Ids offsets(3, -1);
  CHECK(FAILS(
      GPUANN_BUFFER_TOO_SMALL,
      checked(gpuann_index_search_range, index.get(), queries.data(), GPUANN_TYPE_F32, 2, 4.0F,
              nullptr, 7, ids.data<int64_t>(), distances.data<float>(), offsets.data(), nullptr),
      "capacity", "7", "8"));
  CHECK(offsets == Ids{0, 3, 8});
  CHECK_NOTHROW(ids.read<int64_t>());
  CHECK_NOTHROW(distances.read<float>());
}

TEST_CASE("cuda: cursors and ranges take each buffer in host or GPU memory") {
  const Index index = number_line(Context("cuda"), 100);
  const Matrix query = filled(1, 1, 0);
  for (const Call& call : every_placement()) {
    NOTE(describe(call));
    CHECK(Cursor(index, query, {}, call).next(3, call).distances == Floats{0, 1, 4});
    CHECK(index.search_range(query, 4, {}, call)[0].ids == Ids{0, 1, 2});
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
