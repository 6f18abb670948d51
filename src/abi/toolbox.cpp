// The functions that need no index.
#include <cmath>
#include <string>

#include "src/abi/arguments.hpp"
#include "src/abi/boundary.hpp"
#include "src/context/context.hpp"
#include "src/dispatch/results.hpp"
#include "src/search/search.hpp"
#include "src/toolbox/clustering.hpp"
#include "src/toolbox/knn_graph.hpp"

using namespace gpuann;

namespace {

void check_selection(const Selection& selection) {
  check_not_negative("rows", selection.rows);
  check_range("columns", selection.columns, 1, INT32_MAX);
  check_range("k", selection.k, 1, selection.columns);
  check_buffer("matrix", selection.matrix, {selection.rows, selection.columns});
  check_buffer("positions", selection.positions, {selection.rows, selection.k});
  check_buffer("values", selection.values, {selection.rows, selection.k});
}

}  // namespace

gpuann_status gpuann_knn(const gpuann_context* context, int32_t dimension, const void* vectors,
                         int32_t vector_type, int64_t vector_count, const void* queries,
                         int32_t query_type, int64_t query_count, int64_t k,
                         const gpuann_knn_options* options, int64_t* ids, float* distances,
                         int64_t* hit_counts, const gpuann_call_options* call,
                         gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Context& home = *context_of(context);
    check_range("dimension", dimension, 1, kMaxDimension);
    const Rows vector_rows = checked_rows({"vectors", "vector_type", "vector_count"}, vectors,
                                          vector_type, vector_count, dimension);
    const Rows query_rows = checked_rows({"queries", "query_type", "query_count"}, queries,
                                         query_type, query_count, dimension);
    const Results results = checked_results(query_count, k, ids, distances, hit_counts);
    const Metric metric = checked_metric(read_struct("options", options).metric);
    search_exactly(home, metric, vector_rows, query_rows, results, this_call);
  });
}

gpuann_status gpuann_knn_graph(const gpuann_context* context, int32_t dimension,
                               const void* vectors, int32_t type, int64_t count, int64_t k,
                               const gpuann_knn_graph_options* options, int64_t* ids,
                               float* distances, const gpuann_call_options* call,
                               gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const auto& home = context_of(context);
    check_range("dimension", dimension, 1, kMaxDimension);
    const Rows rows = checked_rows(kVectors, vectors, type, count, dimension);
    check_range("k", k, 1, kMaxK - 1);
    const Results results = checked_results(count, k, ids, distances, nullptr);
    const gpuann_knn_graph_options how = read_struct("options", options);
    if (std::isnan(how.recall) || how.recall < 0 || how.recall > 1) {
      refuse("recall is ", std::to_string(how.recall), ", but must be above 0 and at most 1");
    }
    const double recall = how.recall != 0 ? how.recall : kDefaultRecall;
    build_knn_graph(home, rows, {checked_metric(how.metric), recall, how.seed}, results, this_call);
  });
}

gpuann_status gpuann_kmeans(const gpuann_context* context, int32_t dimension, const void* vectors,
                            int32_t type, int64_t count, int64_t clusters,
                            const gpuann_kmeans_options* options, float* centroids, int64_t* labels,
                            float* distances, const gpuann_call_options* call,
                            gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Context& home = *context_of(context);
    check_range("dimension", dimension, 1, kMaxDimension);
    const Rows rows = checked_rows(kVectors, vectors, type, count, dimension);
    check_range("clusters", clusters, 1, kMaxLists);
    if (clusters > count) refuse("clusters is ", clusters, ", but there are ", count, " vectors");
    check_buffer("centroids", centroids, {clusters, dimension});
    if (labels != nullptr) check_buffer("labels", labels, {count});
    if (distances != nullptr) check_buffer("distances", distances, {count});
    const gpuann_kmeans_options how = read_struct("options", options);
    const Metric metric = checked_metric(how.metric);
    if (metric == Metric::inner_product)
      refuse("metric is the inner product, but k-means takes L2 or cosine");
    check_not_negative("iterations", how.iterations);
    check_option("sample_rows", how.sample_rows, clusters, INT64_MAX);
    cluster(home,
            {.rows = rows,
             .clusters = static_cast<int32_t>(clusters),
             .metric = metric,
             .iterations = how.iterations,
             .sample_rows = how.sample_rows,
             .seed = how.seed,
             .centroids = centroids,
             .labels = labels,
             .distances = distances},
            this_call);
  });
}

gpuann_status gpuann_select(const gpuann_context* context, const float* matrix, int64_t rows,
                            int64_t columns, int64_t k, const gpuann_select_options* options,
                            int64_t* positions, float* values, const gpuann_call_options* call,
                            gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Context& home = *context_of(context);
    const gpuann_select_options how = read_struct("options", options);
    check_option("direction", how.direction, GPUANN_SELECT_SMALLEST, GPUANN_SELECT_LARGEST);
    check_option("method", how.method, GPUANN_SELECT_BY_WARP, GPUANN_SELECT_BY_GRID);
    const Selection selection{.matrix = matrix,
                              .rows = rows,
                              .columns = columns,
                              .k = k,
                              .largest = how.direction == GPUANN_SELECT_LARGEST,
                              .method = static_cast<SelectMethod>(how.method),
                              .positions = positions,
                              .values = values};
    check_selection(selection);
    if (rows > 0) home.device(0).select(selection, this_call);
  });
}

gpuann_status gpuann_merge(const gpuann_context* context, int32_t metric, const int64_t* part_ids,
                           const float* part_distances, int64_t parts, int64_t count, int64_t k,
                           int64_t* ids, float* distances, int64_t* hit_counts,
                           const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Context& home = *context_of(context);
    check_not_negative("parts", parts);
    check_not_negative("count", count);
    const Results results = checked_results(count, k, ids, distances, hit_counts);
    check_buffer("part_ids", part_ids, {parts, count, k});
    check_buffer("part_distances", part_distances, {parts, count, k});
    merge_caller_parts(home, checked_metric(metric), {parts, count, part_ids, part_distances},
                       results, this_call);
  });
}
