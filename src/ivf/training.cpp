#include "src/ivf/training.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "src/ivf/drift.hpp"
#include "src/ivf/kmeans.hpp"

namespace gpuann {
namespace {

// Twice as many steps add about 0.002 to recall@10. To use the whole sample in every step, and not
// only in the fine ones, adds 0.001 and takes a third longer.
constexpr int32_t kListIterations = 10;
constexpr int32_t kFineListSteps = 4;

// A step of k-means costs points x centres, so where lists are many each gets fewer points.
constexpr int64_t kPointsPerCentre = 256;
constexpr int64_t kFewestPointsPerList = 32;
constexpr int64_t kFewestCentres = 256;  // the sample serves the k-means of a code too
constexpr int64_t kLargeSample = 1 << 21;

// A step that takes less than this share off the error is the last.
constexpr double kLeastGain = 1e-4;

// Full training costs as much as encoding a million rows or so, however few the index will hold.
// So below this size the sample shrinks with the index, to a quarter at least. Many lists say that
// an index will be large, whatever it was told to expect.
double sample_share(const TrainParams& params) {
  constexpr double kFullSampleRows = 1 << 18;
  const int64_t rows = std::max(params.expected_rows, int64_t{params.lists} * params.lists);
  return std::clamp(static_cast<double>(rows) / kFullSampleRows, 0.25, 1.0);
}

std::vector<int64_t> choose_rows(int64_t rows, int64_t count, Random& random, ThreadPool& threads) {
  constexpr int64_t kRowsOfTask = 1 << 15;
  const Permutation order(rows, random);
  std::vector<int64_t> chosen(count);
  threads.parallel_for(ceil_div(count, kRowsOfTask), [&](int64_t task) {
    const int64_t end = std::min(count, (task + 1) * kRowsOfTask);
    for (int64_t i = task * kRowsOfTask; i < end; ++i) chosen[i] = order[i];
  });
  return chosen;
}

std::vector<float> spreads_of(const Centres& centres) {
  std::vector<float> spreads(centres.count);
  for (int32_t list = 0; list < centres.count; ++list) {
    const double mean = centres.errors[list] / std::max<double>(centres.sizes[list], 1);
    spreads[list] = static_cast<float>(std::min<double>(mean, std::numeric_limits<float>::max()));
  }
  return spreads;
}

}  // namespace

// The power of two nearest to the square root of the rows, as far as training can support it.
int32_t default_lists(int64_t expected_rows, int64_t training_rows) {
  constexpr int64_t kTrainingRowsPerList = 32;
  const int64_t nearest = int64_t{1} << (std::bit_width(static_cast<uint64_t>(expected_rows)) / 2);
  const int64_t most = std::clamp<int64_t>(training_rows / kTrainingRowsPerList, 1, kMaxLists);
  return static_cast<int32_t>(std::bit_floor(static_cast<uint64_t>(std::min(nearest, most))));
}

int32_t default_probes(int32_t lists) {
  return std::min(lists, static_cast<int32_t>(std::lround(2 * std::sqrt(lists))));
}

int64_t points_per_centre(const TrainParams& params) {
  return std::llround(kPointsPerCentre * sample_share(params));
}

// The smaller the sample, the sooner the steps gain only by fitting its noise. With 64 points a
// centre that noise is 1.6% of the error, and this stops them at 0.6%.
double least_gain(const TrainParams& params) {
  return kLeastGain / std::pow(sample_share(params), 3);
}

int64_t sample_size(const TrainParams& params, int64_t rows) {
  const int64_t centres = std::max<int64_t>(params.lists, kFewestCentres);
  const int64_t most = std::max(kLargeSample, kFewestPointsPerList * params.lists);
  return std::min({rows, points_per_centre(params) * centres, most});
}

TrainingSample draw_rows(Context& context, const Rows& rows, int64_t count, Metric metric,
                         uint64_t seed, Call& call) {
  Random random(seed);
  const std::vector<int64_t> chosen = choose_rows(rows.count, count, random, context.threads());
  const bool normalise = traits_of(metric).normalises;
  return {context.device(0).sample(rows, normalise, chosen, call), count, random};
}

TrainingSample draw_sample(Context& context, const Rows& rows, const TrainParams& params,
                           Call& call) {
  return draw_rows(context, rows, sample_size(params, rows.count), params.metric, params.seed,
                   call);
}

Ivf untrained_ivf(const TrainParams& params) {
  Ivf ivf;
  ivf.dimension = params.dimension;
  ivf.lists = params.lists;
  ivf.probes_by_product = traits_of(params.metric).inner_product;
  return ivf;
}

// Lists are clustered by L2 under every metric: by product, the longest centroid takes every row.
Ivf train_ivf(TrainingSample& sample, const TrainParams& params, Call& call) {
  const KmeansParams kmeans{.shape = {.dimension = params.dimension, .subquantizers = 1},
                            .centres = params.lists,
                            .iterations = kListIterations,
                            .fine_steps = kFineListSteps,
                            .least_gain = least_gain(params),
                            .task = "training lists",
                            .balances = true};
  Centres centres = run_kmeans(*sample.points, kmeans, sample.random, call);
  Ivf ivf = untrained_ivf(params);
  if (ivf.probes_by_product) ivf.spreads = spreads_of(centres);
  ivf.baseline = baseline_of(centres);
  ivf.centroids = std::move(centres.values);
  return ivf;
}

// Each point has its components and its nearest centre.
uint64_t ivf_training_bytes(const TrainParams& params, int64_t points) {
  constexpr uint64_t kBytesBesidePoint = 32;
  return points * (sizeof(float) * params.dimension + kBytesBesidePoint) +
         centres_bytes(params.lists, params.dimension);
}

}  // namespace gpuann
