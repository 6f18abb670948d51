// Exact search of batches that a GPU filters on tensor cores, against small ones that it does not.
#include <algorithm>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr int64_t kRows = 20'011;
constexpr int64_t kQueries = 430;
constexpr int64_t kSmallBatch = 8;

// Compares queries at the start, across the end of a tile of 128, and at the end.
Verdict same_as_small_batches(const Index& flat, const Matrix& queries, int64_t k) {
  auto timings = sized<gpuann_timings>();
  const Hits all = flat.search(queries, k, {}, {.options = {.timings = &timings}});
  CHECK_MESSAGE(timings.gpu_seconds[GPUANN_STAGE_RERANK] > 0, "the batch was not filtered");

  Hits large;
  Hits small;
  for (const int64_t first : {int64_t{0}, int64_t{124}, queries.rows - kSmallBatch}) {
    large.append(all.slice(first, kSmallBatch));
    small.append(flat.search(queries.slice(first, kSmallBatch), k));
  }
  return same_bytes(large, small);
}

Index flat_index(const Context& context, int32_t metric, const Matrix& vectors, int32_t type = 0) {
  return Index::build(context, vectors,
                      {.kind = GPUANN_KIND_FLAT, .metric = metric, .vector_type = type},
                      shuffled(sequence(vectors.rows), 3));
}

void check_each_metric(const Matrix& vectors, const Matrix& queries) {
  const Context context("cuda");
  for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT}) {
    NOTE(metric_name(metric));
    CHECK(same_as_small_batches(flat_index(context, metric, vectors), queries, 10));
  }
}

}  // namespace

TEST_SUITE_BEGIN("exact");

TEST_CASE("cuda: a large exact batch takes any dimension") {
  const Context context("cuda");
  for (const int32_t dimension : {1, 33, 64, 65, 128, 321, 1025, 16'384}) {
    NOTE("dimension ", dimension);
    const Matrix vectors =
        clustered(std::max(kRows * 64 / std::max(dimension, 64), int64_t{700}), dimension, 1);
    const Matrix queries = clustered(dimension > 2000 ? 140 : kQueries, dimension, 2);
    const int32_t metric = kMetrics.begin()[dimension % 3];
    CHECK(same_as_small_batches(flat_index(context, metric, vectors), queries, 10));
  }
}

TEST_CASE("cuda: a large exact batch takes any k from fp32 or fp16 vectors") {
  const Context context("cuda");
  for (const int32_t type : {GPUANN_TYPE_F32, GPUANN_TYPE_F16}) {
    const Index flat = flat_index(context, GPUANN_METRIC_L2, clustered(kRows, 21, 1), type);
    for (const int64_t k : {1, 33, 300}) {
      NOTE("k ", k);
      CHECK(same_as_small_batches(flat, clustered(kQueries, 21, 2), k));
    }
  }
}

TEST_CASE("cuda: a large exact batch takes any scale or offset") {
  for (const auto& [scale, offset] : {std::pair{1e-22F, 0.0F}, {1e17F, 0.0F}, {1.0F, 1e4F}}) {
    NOTE("scale ", scale, ", offset ", offset);
    check_each_metric(scaled(clustered(kRows, 32, 1), scale, offset),
                      scaled(clustered(kQueries, 32, 2), scale, offset));
  }
}

TEST_CASE("cuda: a large exact batch takes outlying rows and queries") {
  Matrix vectors = clustered(kRows, 32, 1);
  Matrix queries = clustered(kQueries, 32, 2);
  for (int64_t i = 0; i < 4; ++i) {
    const float scale = i % 2 == 0 ? 1e6F : 1e-9F;  // past fp16's range, either way
    for (float& value : vectors.row(5000 * i + 1)) value *= scale;
    for (float& value : queries.row(i)) value *= scale;
  }
  std::ranges::copy(vectors.row(1), queries.row(4).begin());
  std::ranges::fill(queries.row(5), 0.0F);
  queries.row(6)[3] = kNaN;
  check_each_metric(vectors, queries);
}

// With 100 clusters the rows that pass still fit the buffers, and with 3 they do not.
TEST_CASE("cuda: a large exact batch parts rows that tie in fp16 or tie exactly") {
  for (const auto& [clusters, spread] : {std::pair{100, 1e-4F}, {100, 0.0F}, {3, 0.0F}}) {
    NOTE(clusters, " clusters, spread ", spread);
    check_each_metric(clustered(kRows, 16, 1, clusters, spread),
                      clustered(kQueries, 16, 2, clusters, spread));
  }
}

TEST_CASE("cuda: a large exact batch takes rows sorted by their distance") {
  Matrix vectors = uniform(kRows, 8, 1);
  for (int64_t i = 0; i < kRows; ++i) vectors.row(i)[0] = static_cast<float>(kRows - i) / 1000;
  check_each_metric(vectors, uniform(kQueries, 8, 2));
}

// The small batches then keep one minimum for each page of rows.
TEST_CASE("cuda: a large exact batch agrees with small ones on a long index") {
  for (const float spread : {0.1F, 0.0F}) {
    NOTE("spread ", spread);
    check_each_metric(clustered(4 * kRows, 24, 1, 300, spread), clustered(kQueries, 24, 2, 300));
  }
}

TEST_CASE("cuda: a large exact batch stays under a small scratch cap") {
  const Context context("cuda", {.scratch_bytes = 16 * kMiB});
  const Index flat = flat_index(context, GPUANN_METRIC_L2, clustered(2 * kRows, 130, 1));
  CHECK(same_as_small_batches(flat, clustered(900, 130, 2), 10));
  CHECK(context.info().gpu_scratch_bytes <= 16 * kMiB);
}

TEST_SUITE_END();

}  // namespace gpuann::test
