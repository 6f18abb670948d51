#include "src/training/recipe.hpp"

#include <algorithm>
#include <vector>

#include "src/base/random.hpp"
#include "src/training/kmeans.hpp"

namespace gpuann {
namespace {

constexpr int32_t kListIterations = 20;
constexpr int32_t kCodebookIterations = 25;

// A step of k-means costs points x centres, so where lists are many each gets fewer points.
constexpr int64_t kPointsPerCentre = 256;
constexpr int64_t kFewestPointsPerList = 32;
constexpr int64_t kSmallSample = 1 << 16;  // all that 8-bit codebooks can use
constexpr int64_t kLargeSample = 1 << 21;

std::vector<int64_t> choose_rows(int64_t rows, int64_t count, Random& random) {
  const Permutation order(rows, random);
  std::vector<int64_t> chosen(count);
  for (int64_t i = 0; i < count; ++i) chosen[i] = order[i];
  return chosen;
}

}  // namespace

int64_t sample_size(int64_t rows, int32_t lists) {
  const int64_t most = std::max(kLargeSample, kFewestPointsPerList * lists);
  return std::min(rows, std::clamp(kPointsPerCentre * lists, kSmallSample, most));
}

// Each point has its components and its nearest centres, and each centre has sums in double.
uint64_t training_bytes(const Recipe& recipe, int64_t rows) {
  constexpr uint64_t kBytesBesidePoint = 32;
  constexpr uint64_t kBytesPerCentreComponent = 32;
  const CodeShape& shape = recipe.shape;
  const uint64_t point_bytes =
      sizeof(float) * (shape.dimension + shape.subquantizers) + kBytesBesidePoint;
  const uint64_t centres = recipe.lists + shape.codewords();
  return sample_size(rows, recipe.lists) * point_bytes +
         centres * shape.dimension * kBytesPerCentreComponent;
}

Quantizer train_quantizer(Device& device, const Rows& rows, const Recipe& recipe, Call& call) {
  Random random(recipe.seed);
  const int64_t points = sample_size(rows.count, recipe.lists);
  const auto sample = device.sample(rows, recipe.metric == Metric::cosine,
                                    choose_rows(rows.count, points, random), call);

  Quantizer quantizer;
  quantizer.shape = recipe.shape;
  quantizer.lists = recipe.lists;
  quantizer.probes_by_product = recipe.metric == Metric::inner_product;

  // Lists are clustered by L2 under every metric: by product, the longest centroid takes every row.
  const CodeShape whole{.dimension = rows.dimension, .subquantizers = 1};
  const Clustering lists{.shape = whole,
                         .centres = recipe.lists,
                         .iterations = kListIterations,
                         .task = "training lists",
                         .stretch = quantizer.probes_by_product ? Stretch::each : Stretch::none};
  quantizer.centroids = run_kmeans(*sample, lists, random, call);

  const int32_t codewords = recipe.shape.codewords();
  sample->keep_residuals(std::min(points, kPointsPerCentre * codewords), quantizer.centroids, call);
  const Clustering codebooks{.shape = recipe.shape,
                             .centres = codewords,
                             .iterations = kCodebookIterations,
                             .task = "training codebooks",
                             .grows = true,
                             .stretch = Stretch::together};
  quantizer.codebook = run_kmeans(*sample, codebooks, random, call);
  return quantizer;
}

}  // namespace gpuann
