// k-selection. In the report of a failure, a "query" is a row, and row % 12 its pattern.
#include <algorithm>
#include <cmath>

#include "tests/support/cases.hpp"
#include "tests/support/selection.hpp"

namespace gpuann::test {

TEST_SUITE_BEGIN("select");

EVERY_DEVICE_CASE("selection puts NaN last in both directions") {
  const Context context(device);
  for (const int32_t columns : {6, 33, 5000, 1'000'000}) {
    NOTE(columns, " columns");
    Matrix row = filled(1, columns, kNaN);
    std::ranges::copy(Floats{2, kInfinity, kNaN, 1, kInfinity, kNaN}, row.values.begin());

    const Hits smallest = context.select(row, 4);
    CHECK(smallest.ids == Ids{3, 0, 1, 4});
    CHECK(smallest.distances == Floats{1, 2, kInfinity, kInfinity});

    const Hits largest = context.select(scaled(row, -1), 6, {.direction = GPUANN_SELECT_LARGEST});
    CHECK(largest.ids == Ids{3, 0, 1, 4, 2, 5});
    CHECK(std::isnan(largest.distances[4]));
    CHECK(every_method_selects(context, row, 6));
  }
}

EVERY_DEVICE_CASE("selection ties the two zeros and keeps their signs") {
  const Hits hits = Context(device).select({1, 5, {0.0F, -0.0F, 1, 0.0F, -0.0F}}, 4);
  CHECK(same_bytes(hits, {4, {0, 1, 3, 4}, {0.0F, -0.0F, 0.0F, -0.0F}, {4}}));
}

EVERY_DEVICE_CASE("selection takes every k of short rows") {
  const Context context(device);
  for (const int32_t columns : {1, 2, 3, 31, 32, 33, 67}) {
    const Matrix matrix = awkward_rows(kPatterns + 1, columns, columns);
    for (int64_t k = 1; k <= columns; ++k) CHECK(every_method_selects(context, matrix, k));
  }
}

DEVICE_CASE("selection takes any k up to the length of a row") {
  const Context context(device);
  for (const int32_t columns : {255, 1000, 4097, 40'001}) {
    const Matrix matrix = awkward_rows(kPatterns, columns, columns);
    for (const int64_t k :
         {1,   2,    10,   32,   33,   64,   100,  128,    129,         256,    257,
          512, 1000, 1024, 1025, 2048, 2049, 4096, 10'000, columns - 1, columns}) {
      if (k <= columns) CHECK(every_method_selects(context, matrix, k));
    }
  }
}

DEVICE_CASE("selection takes a few long rows") {
  const Context context(device);
  const Matrix matrix = awkward_rows(kPatterns, 600'011, 1);
  for (const int64_t k : {1, 100, 3000}) CHECK(every_method_selects(context, matrix, k));
  CHECK(every_method_selects(context, normal(1, 3'000'001, 2), 1000));
  CHECK(every_method_selects(context, matrix.slice(0, 2), 200'000));  // past a search's limit
}

DEVICE_CASE("selection takes many short rows") {
  const Context context(device);
  CHECK(every_method_selects(context, awkward_rows(70'001, 9, 1), 3));
  CHECK(every_method_selects(context, awkward_rows(5003, 301, 2), 40));
  CHECK(every_method_selects(context, awkward_rows(600, 5001, 3), 100));
}

DEVICE_CASE("selection keeps to a small scratch cap") {
  const Context context(device, {.scratch_bytes = 16 * kMiB});
  CHECK(every_method_selects(context, awkward_rows(300, 20'000, 1), 50));
  CHECK(every_method_selects(context, normal(1, 5'000'000, 2), 50));  // one row is past the cap
  CHECK(context.info().gpu_scratch_bytes <= 16 * kMiB);
}

EVERY_DEVICE_CASE("selection from no rows does nothing") {
  CHECK(Context(device).select(filled(0, 10, 0), 3).ids.empty());
}

TEST_CASE("cuda: selection takes each buffer in host or GPU memory") {
  const Context context("cuda");
  for (const int32_t columns : {1000, 20'003}) {
    const Matrix matrix = awkward_rows(kPatterns, columns, 1);
    for (const Call& call : every_placement()) {
      NOTE(describe(call));
      CHECK(every_method_selects(context, matrix, 37, call));
    }
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
