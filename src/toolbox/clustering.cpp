#include "src/toolbox/clustering.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "src/dispatch/results.hpp"
#include "src/ivf/kmeans.hpp"
#include "src/ivf/training.hpp"
#include "src/search/search.hpp"

namespace gpuann {
namespace {

constexpr int32_t kClusteringSteps = 18;
constexpr int32_t kGrowingSteps = 7;  // in which KmeansParams::grows multiplies the centres by 8
constexpr int64_t kSampleRowsPerCluster = 256;
constexpr int64_t kFewestSampleRows = 1 << 16;
constexpr double kLeastClusteringGain = 1e-4;

// Opposite rows may cancel. Their centroid has no direction, so any will do.
void give_unit_length(std::span<float> centroid) {
  double squares = 0;
  for (const double component : centroid) squares += component * component;
  if (squares == 0) squares = centroid[0] = 1;
  for (float& component : centroid) component = static_cast<float>(component / std::sqrt(squares));
}

std::vector<float> find_centroids(Context& context, const Clustering& job, Call& call) {
  const int64_t usual = std::max(kFewestSampleRows, kSampleRowsPerCluster * job.clusters);
  const int64_t count =
      std::min({job.rows.count, job.sample_rows != 0 ? job.sample_rows : usual, kMaxRows});
  TrainingSample sample = draw_rows(context, job.rows, count, job.metric, job.seed, call);
  const int32_t steps =
      job.iterations != 0 ? std::min(job.iterations, INT32_MAX - kGrowingSteps) : kClusteringSteps;
  const KmeansParams params{.shape = {.dimension = job.rows.dimension, .subquantizers = 1},
                            .centres = job.clusters,
                            .iterations = kGrowingSteps + steps,
                            .fine_steps = steps - steps / 3,
                            .least_gain = kLeastClusteringGain,
                            .task = "clustering",
                            .grows = true,
                            .balances = true};
  Centres centres = run_kmeans(*sample.points, params, sample.random, call);
  relocate_centres(*sample.points, centres, sample.random, call);
  std::vector<float> centroids = std::move(centres.values);
  if (!traits_of(job.metric).normalises) return centroids;
  for (size_t start = 0; start < centroids.size(); start += job.rows.dimension) {
    give_unit_length(std::span(centroids).subspan(start, job.rows.dimension));
  }
  return centroids;
}

}  // namespace

void cluster(Context& context, const Clustering& job, Call& call) {
  const std::vector<float> centroids = find_centroids(context, job, call);
  context.upload(job.centroids, centroids.data(), centroids.size() * sizeof(float), call);
  if (job.labels == nullptr && job.distances == nullptr) return;

  std::vector<int64_t> unwanted_labels(job.labels == nullptr ? job.rows.count : 0);
  std::vector<float> unwanted_distances(job.distances == nullptr ? job.rows.count : 0);
  const Results nearest{1, job.labels != nullptr ? job.labels : unwanted_labels.data(),
                        job.distances != nullptr ? job.distances : unwanted_distances.data()};
  if (context.device(0).assign(job.rows, job.metric, centroids, nearest, call)) return;
  const Rows searched{centroids.data(), ElementType::f32, job.rows.dimension, job.clusters};
  search_exactly(context, job.metric, searched, job.rows, nearest, call);
}

}  // namespace gpuann
