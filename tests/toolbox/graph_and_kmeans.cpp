// The graph of all rows, and k-means.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

Hits graph_of(const Context& context, const Matrix& rows, int64_t k,
              gpuann_knn_graph_options options = {}, const Call& call = {}) {
  const Input vectors(rows, call.vectors);
  const Buffer ids(call.ids, rows.rows * k, sizeof(int64_t));
  const Buffer distances(call.distances, rows.rows * k, sizeof(float));
  const gpuann_call_options how = sized(call.options);
  options = sized(options);
  checked(gpuann_knn_graph, context.get(), rows.dimension, vectors.data(), rows.type, rows.rows, k,
          &options, ids.data<int64_t>(), distances.data<float>(), &how);
  return {k, ids.read<int64_t>(), distances.read<float>(), Ids(rows.rows, k)};
}

struct Clusters {
  Matrix centroids;
  Ids labels;
  Floats distances;
};

Clusters clusters_of(const Context& context, const Matrix& rows, int64_t count,
                     gpuann_kmeans_options options = {}, const Call& call = {}) {
  const Input vectors(rows, call.vectors);
  const Buffer centroids(call.queries, count * rows.dimension, sizeof(float));
  const Buffer labels(call.ids, rows.rows, sizeof(int64_t));
  const Buffer distances(call.distances, rows.rows, sizeof(float));
  const gpuann_call_options how = sized(call.options);
  options = sized(options);
  checked(gpuann_kmeans, context.get(), rows.dimension, vectors.data(), rows.type, rows.rows, count,
          &options, centroids.data<float>(), labels.data<int64_t>(), distances.data<float>(), &how);
  return {{count, rows.dimension, centroids.read<float>()},
          labels.read<int64_t>(),
          distances.read<float>()};
}

Ids nearest_others(const Hits& exact, int64_t row, int64_t k) {
  Ids others = without(exact.ids_of(row), {row});
  others.resize(k, -1);
  return others;
}

std::vector<Call> placements_for(const std::string& device) {
  return is_gpu(device) ? every_placement() : std::vector<Call>(1);
}

}  // namespace

TEST_SUITE_BEGIN("toolbox");

EVERY_DEVICE_CASE("a small graph is exact, and no row is its own neighbour") {
  const Context context(device);
  Matrix rows = fitted_to(clustered(60, 9, 1), GPUANN_TYPE_I8);
  rows.append(rows.gather(Ids(8, 3)));  // more copies of a row than it has neighbours
  for (const int32_t metric : kMetrics) {
    for (const int64_t k : {1, 5, 70}) {
      const Hits exact = context.knn(metric, rows, rows, k + 1);
      for (const Call& call : placements_for(device)) {
        const Hits graph = graph_of(context, rows, k, {.metric = metric}, call);
        for (int64_t row = 0; row < rows.rows; ++row) {
          REQUIRE(graph.ids_of(row) == nearest_others(exact, row, k));
        }
      }
    }
  }
  CHECK(graph_of(context, rows.slice(0, 0), 3).ids.empty());
  CHECK(graph_of(context, rows.slice(0, 1), 1).distances == Floats{kInfinity});
}

DEVICE_CASE("a large graph has its recall") {
  constexpr int64_t kNeighbours = 8;
  constexpr int64_t kJudged = 4000;
  const Context context(device);
  // From 32,000 rows on, a sample chooses the probes. The far rows are alone in their lists.
  for (const int64_t count : {12'000, 33'000}) {
    Matrix rows = clustered(count, 24, 2, 100);
    rows.append(scaled(normal(20, 24, 3), 1000));
    const Hits exact = context.knn(GPUANN_METRIC_L2, rows, rows.slice(0, kJudged), kNeighbours + 1);
    const Hits graph = graph_of(context, rows, kNeighbours, {}, placements_for(device).back());
    int64_t missed = 0;
    for (int64_t row = 0; row < rows.rows; ++row) {
      const Ids found = graph.ids_of(row);
      REQUIRE(std::ssize(without(found, {row, -1})) == kNeighbours);
      if (row < kJudged) missed += without(nearest_others(exact, row, kNeighbours), found).size();
    }
    CHECK(missed <= 0.05 * kJudged * kNeighbours);
  }
}

EVERY_DEVICE_CASE("k-means finds separate clusters, and labels each row by its nearest") {
  constexpr int64_t kClusters = 12;
  const Context context(device);
  const Matrix rows = clustered(1200, 16, 3, kClusters, 0.05F);
  for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_COSINE}) {
    for (const Call& call : placements_for(device)) {
      const Clusters found = clusters_of(context, rows, kClusters, {.metric = metric}, call);
      const Hits nearest = context.knn(metric, found.centroids, rows, 1);
      CHECK(found.labels == nearest.ids);
      CHECK(found.distances == nearest.distances);
      CHECK(sorted({found.labels.begin(), found.labels.begin() + kClusters}) ==
            sequence(kClusters));
      CHECK(std::equal(found.labels.begin() + kClusters, found.labels.end(), found.labels.begin()));
    }
  }
}

DEVICE_CASE("k-means labels many rows as an exact search would") {
  const Context context(device);
  const Matrix rows = clustered(9000, 45, 3, 150, 0.05F);
  for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_COSINE}) {
    for (const Call& call : {placements_for(device).front(), placements_for(device).back()}) {
      const Clusters found =
          clusters_of(context, rows, 100, {.metric = metric, .iterations = 2}, call);
      const Hits nearest = context.knn(metric, found.centroids, rows, 1);
      CHECK(std::ranges::equal(found.distances, nearest.distances,
                               [](float a, float b) { return std::abs(a - b) <= 1e-4F * b; }));
      CHECK(std::inner_product(found.labels.begin(), found.labels.end(), nearest.ids.begin(), 0,
                               std::plus(), std::not_equal_to()) <= 2);
    }
  }
}

EVERY_DEVICE_CASE("k-means takes one cluster, one for each row, and rows that are all alike") {
  const Context context(device);
  const Matrix line{4, 1, {0, 1, 5, 14}};
  CHECK(clusters_of(context, line, 1).centroids.values == Floats{5});
  CHECK(clusters_of(context, line, 1, {.iterations = INT32_MAX}).centroids.values == Floats{5});
  CHECK(clusters_of(context, line, 4, {.iterations = 1}).distances == Floats(4, 0));
  CHECK(clusters_of(context, filled(50, 3, 2), 9).distances == Floats(50, 0));
  const Matrix opposites{2, 1, {1, -1}};
  CHECK(clusters_of(context, opposites, 1, {.metric = GPUANN_METRIC_COSINE}).centroids.values ==
        Floats{1});
}

DEVICE_CASE("the graph and k-means refuse bad arguments, and can be stopped") {
  const Context context(device);
  Matrix rows = normal(30, 4, 4);
  const auto refuses = [](const std::function<void()>& action, const std::string& words) {
    return fails(action, GPUANN_INVALID_ARGUMENT, {words});
  };
  CHECK(refuses([&] { graph_of(context, rows, 0); }, "k is 0"));
  CHECK(refuses([&] { graph_of(context, rows, 1, {.recall = 2}); }, "recall is 2"));
  CHECK(refuses([&] { clusters_of(context, rows, 31); }, "30 vectors"));
  CHECK(refuses([&] { clusters_of(context, rows, 5, {.sample_rows = 4}); }, "sample_rows is 4"));
  CHECK(refuses([&] { clusters_of(context, rows, 5, {.iterations = -1}); }, "iterations is -1"));
  CHECK(refuses([&] { clusters_of(context, rows, 5, {.metric = GPUANN_METRIC_INNER_PRODUCT}); },
                "inner product"));

  Progress stop = [](int64_t, int64_t) { return true; };
  CHECK(fails([&] { graph_of(context, rows, 1, {}, reporting_to(stop)); }, GPUANN_CANCELLED, {}));
  CHECK(
      fails([&] { clusters_of(context, rows, 2, {}, reporting_to(stop)); }, GPUANN_CANCELLED, {}));

  rows.row(17)[0] = kNaN;
  CHECK(refuses([&] { graph_of(context, rows, 1); }, "row 17"));
  CHECK(refuses([&] { clusters_of(context, rows, 2, {.sample_rows = 2}); }, "row 17"));
}

TEST_SUITE_END();

}  // namespace gpuann::test
