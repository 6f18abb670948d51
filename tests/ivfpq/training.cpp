// Training and encoding: their minimum, degenerate input, and their quality.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/cases.hpp"
#include "tests/support/faiss_model.hpp"

namespace gpuann::test {
namespace {

// The back end that a device's training is measured against.
const char* baseline_of(const std::string& device) {
  return is_gpu(device) ? "cpu" : "cpu:reference";
}

double mean(const Floats& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// The mean squared distance from a point to the nearest centroid.
double clustering_error(const Index& index, const Matrix& points) {
  return mean(Context("cpu:reference").knn(0, centroids_of(index), points, 1).distances);
}

// The distance from one query to each row's decoded code, by id. It fingerprints list and code.
Floats fingerprints(const Index& index) {
  const int64_t rows = index.info().rows;
  const Hits hits = index.copy_to(Context("cpu:reference"))
                        .search(normal(1, index.info().dimension, 9), rows, {.probes = 1000});
  Floats by_id(rows);
  for (int64_t rank = 0; rank < rows; ++rank) by_id.at(hits.ids[rank]) = hits.distances[rank];
  return by_id;
}

double share_encoded_like_reference(const std::string& device, const Matrix& vectors,
                                    const gpuann_index_options& options) {
  Index index(Context(device), vectors.dimension, options);
  index.train(vectors);
  Index reference = index.copy_to(Context("cpu:reference"));
  index.add(vectors);
  reference.add(vectors);
  const Floats found = fingerprints(index);
  const Floats expected = fingerprints(reference);
  const double same = std::inner_product(found.begin(), found.end(), expected.begin(), 0.0,
                                         std::plus(), std::equal_to());
  return same / static_cast<double>(vectors.rows);
}

}  // namespace

TEST_SUITE_BEGIN("training");

EVERY_DEVICE_CASE("training states its minimum and works from there") {
  const Context context(device);
  Index index(context, 8);
  CHECK(index.info().min_training_rows == 256);
  for (const int64_t rows : {0, 1, 99, 255}) {
    CHECK(REFUSED(index.train(normal(rows, 8, 1)), text(rows), "256"));
    CHECK(index.info().trained == 0);
  }
  const Matrix vectors = normal(256, 8, 1);
  index.train(vectors);
  index.add(vectors);
  CHECK(index.search(vectors, 1).ids == sequence(256));

  CHECK(Index(context, 8, {.bits = 4}).info().min_training_rows == 16);
  Index many_lists(context, 8, {.lists = 300});
  CHECK(many_lists.info().min_training_rows == 300);
  CHECK(REFUSED(many_lists.train(normal(299, 8, 1)), "299", "300"));
  many_lists.train(normal(300, 8, 1));
}

DEVICE_CASE("degenerate data trains to finite centroids") {
  Matrix zero_columns = normal(5000, 8, 1);
  for (int64_t i = 0; i < 5000; ++i) std::ranges::fill(zero_columns.row(i).first(4), 0);

  for (const Matrix& vectors :
       {filled(5000, 8, 3), filled(5000, 8, 0), clustered(5000, 8, 1, 10, 0), zero_columns}) {
    NOTE("the second row is ", listed(vectors.slice(1, 1).values));
    const Index index = Index::build(Context(device), vectors, {.lists = 300, .subquantizers = 4});
    CHECK(
        std::ranges::all_of(centroids_of(index).values, [](float x) { return std::isfinite(x); }));
    CHECK(every_scan_agrees(device, index, normal(70, 8, 2), 30, {.probes = 3}));
    CHECK(std::ranges::max(index.search(vectors.slice(0, 50), 1).distances) < 0.05F);
  }
}

DEVICE_CASE("empty lists use up no probes") {
  const Matrix queries = scaled(normal(140, 8, 1), 5);
  const Matrix ten_values = clustered(5000, 8, 2, 10, 0);
  const Index degenerate = Index::build(Context(device), ten_values, {.lists = 300});
  Index sparse(Context(device), 8, {.lists = 300});
  sparse.train(normal(5000, 8, 3));
  sparse.add(ten_values.slice(0, 3));
  for (const int32_t scan : scans_of(device)) {
    NOTE(scan_name(scan));
    CHECK(degenerate.search(queries, 5000, {.probes = 10, .scan = scan}).counts == Ids(140, 5000));
    CHECK(sparse.search(queries, 5, {.probes = 3, .scan = scan}).counts == Ids(140, 3));
    CHECK(sparse.search(queries, 1, {.probes = 1, .scan = scan}).counts == Ids(140, 1));
  }
}

DEVICE_CASE("fp16 rows near 100 give the centroids of double precision") {
  const Matrix vectors = as_type(scaled(clustered(4000, 8, 1), 1, 100), GPUANN_TYPE_F16);
  const auto trained = [&](const std::string& where, int32_t lists) {
    Index index(Context(where), 8, {.lists = lists, .subquantizers = 2, .bits = 4});
    index.train(vectors);
    return index;
  };
  // The mean of a sample, which the seed makes the same on every device.
  const Matrix found = centroids_of(trained(device, 1));
  const Matrix expected = centroids_of(trained("cpu:reference", 1));
  for (int32_t i = 0; i < 8; ++i) {
    double sum = 0;
    for (int64_t row = 0; row < vectors.rows; ++row) sum += vectors.row(row)[i];
    CHECK(std::abs(expected.values[i] - sum / 4000) < 0.3);
    CHECK(std::abs(found.values[i] - expected.values[i]) < 2e-5);
  }
  CHECK(clustering_error(trained(device, 40), vectors) <
        1.02 * clustering_error(trained("cpu:reference", 40), vectors));
}

DEVICE_CASE("training is as good as on a plainer back end") {
  const Matrix vectors = clustered(3000, 24, 1, 100);
  const Matrix queries = clustered(400, 24, 2, 100);
  for (const int32_t metric : kMetrics) {
    NOTE(metric_name(metric));
    const gpuann_index_options options{
        .metric = metric, .lists = 30, .subquantizers = 10, .bits = 6, .probes = 6};
    const Index index = Index::build(Context(device), vectors, options);
    const Index baseline = Index::build(Context(baseline_of(device)), vectors, options);
    const BruteForce truth(metric, vectors, queries, 10);
    const double recall = truth.recall_of(index.search(queries, 10));
    CHECK(recall > 0.65);
    CHECK(recall > truth.recall_of(baseline.search(queries, 10)) - 0.02);
    if (metric == GPUANN_METRIC_INNER_PRODUCT) continue;
    // A row's nearest code is its own, so this is the quantisation error.
    const Matrix rows = vectors.slice(0, 1000);
    CHECK(mean(index.search(rows, 1).distances) < 1.03 * mean(baseline.search(rows, 1).distances));
  }
}

DEVICE_CASE("default options with refine reach a recall of 0.95") {
  const Matrix vectors = clustered(20'000, 48, 1, 300);
  const Matrix queries = clustered(200, 48, 2, 300);
  for (const int32_t metric : kMetrics) {
    const Index index =
        Index::build(Context(device), vectors, {.metric = metric, .refine = GPUANN_ON});
    NOTE(describe(index));
    CHECK(BruteForce(metric, vectors, queries, 10).recall_of(index.search(queries, 10)) >= 0.95);
  }
}

DEVICE_CASE("rows get the lists and codes of the reference but for rounding") {
  struct Shape {
    int32_t dimension, subquantizers, bits;
  };
  for (const auto& [dimension, subquantizers, bits] :
       {Shape{32, 16, 8}, {16, 16, 4}, {50, 7, 5}, {96, 12, 8}, {130, 3, 7}}) {
    for (const int32_t metric : kMetrics) {
      for (const float offset : {0.0F, metric == GPUANN_METRIC_COSINE ? 10.0F : 1000.0F}) {
        NOTE(metric_name(metric), ", dimension ", dimension, ", ", subquantizers, " x ", bits,
             " bits, offset ", offset);
        CHECK(share_encoded_like_reference(
                  device, scaled(clustered(1500, dimension, 1), 1, offset),
                  {.metric = metric, .lists = 45, .subquantizers = subquantizers, .bits = bits}) >=
              0.995);
      }
    }
  }
}

DEVICE_CASE("the seed decides the model") {
  const Matrix vectors = clustered(3000, 16, 1);
  const auto built = [&](uint64_t seed) {
    return Index::build(Context(device), vectors, {.lists = 20, .seed = seed});
  };
  CHECK(built(5).save() == built(5).save());
  CHECK(centroids_of(built(5)).values != centroids_of(built(6)).values);
}

DEVICE_CASE("training samples all of its input") {
  Matrix sorted = normal(60'000, 4, 1);
  sorted.append(scaled(normal(60'000, 4, 2), 1, 50));
  const Index index = Index::build(Context(device), sorted, {.lists = 2, .bits = 4});
  CHECK(index.info().longest_list == 60'000);
}

TEST_SUITE_END();

}  // namespace gpuann::test
