#include "src/ivf/drift.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace gpuann {
namespace {

// For a model with no baseline: the lists of a sound k-means are seldom less even than this.
constexpr double kUsualImbalance = 2;

// Centres fit their own points better than other rows: with n points each, by about this over n.
// Their being means accounts for 2 of it, and their choice of points for the rest.
constexpr double kOptimism = 6;

// With fewer for each list, the points' error says nothing of other rows'.
constexpr double kFewestPointsForError = 4;

// Rounding a vector to fp16 moves it by at most 2^-11 of its length, and less than that is no
// error.
constexpr double kSquaredRounding = 0x1p-22;

double squared_length(std::span<const float> vector) {
  return std::transform_reduce(vector.begin(), vector.end(), 0.0, std::plus(),
                               [](double component) { return component * component; });
}

std::vector<float> transformed(const Transform& transform, std::vector<float> x) {
  if (transform.normalises()) {
    const double length = std::sqrt(squared_length(x));
    for (float& component : x) component = length > 0 ? static_cast<float>(component / length) : 0;
    return x;
  }
  std::vector<float> y = transform.bias;
  y.resize(transform.outputs);
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] += std::transform_reduce(x.begin(), x.end(), &transform.matrix[i * x.size()], 0.0F);
  }
  return y;
}

}  // namespace

Ivf::Baseline baseline_of(const Centres& centres) {
  const size_t dimension = centres.shape.dimension;
  Imbalance imbalance;
  double points = 0;
  double error = 0;
  for (int32_t list = 0; list < centres.count; ++list) {
    const auto size = static_cast<double>(centres.sizes[list]);
    const auto centroid = std::span(centres.values).subspan(list * dimension, dimension);
    imbalance.add_list(centres.sizes[list]);
    points += size;
    error += centres.errors[list] + kSquaredRounding * size * squared_length(centroid);
  }
  const double points_per_list = points / centres.count;
  const double allowance = 1 + kOptimism / points_per_list;
  Ivf::Baseline baseline{.imbalance = allowance * imbalance.value()};
  if (points_per_list >= kFewestPointsForError && std::isfinite(error)) {
    // A GPU sums the errors in no fixed order. Rounding keeps that out of the model.
    baseline.error =
        std::clamp(static_cast<float>(allowance * error / points),
                   std::numeric_limits<float>::min(), std::numeric_limits<float>::max());
  }
  return baseline;
}

// With the default lists, the centroids have about a tenth of the variance of 128 Gaussian
// components.
bool is_clustered(const Ivf& ivf) {
  constexpr double kLeastShare = 0.2;
  const std::vector<double> variances = spread_of_centroids(ivf).variance;
  const double variance = std::reduce(variances.begin(), variances.end());
  return variance >= kLeastShare * (variance + ivf.baseline.error);
}

void Imbalance::add_list(int64_t rows) {
  const auto count = static_cast<double>(rows);
  lists_ += 1;
  rows_ += count;
  pairs_ += count * (count - 1) / 2;
}

// Rare pairs are a Poisson count, of which two deviations are taken off.
double Imbalance::value() const {
  if (rows_ < 2) return 1;
  return std::max(1.0, lists_ * (pairs_ - 2 * std::sqrt(pairs_)) / (rows_ * (rows_ - 1) / 2));
}

double squared_residual(const Ivf& ivf, uint32_t list, std::span<const float> vector) {
  std::vector<float> residual(vector.begin(), vector.end());
  for (const Transform& each : ivf.transforms) residual = transformed(each, std::move(residual));
  const float* centroid = &ivf.centroids[size_t{list} * ivf.dimension];
  for (int32_t i = 0; i < ivf.dimension; ++i) residual[i] -= centroid[i];
  const double square = squared_length(residual);
  return std::isfinite(square) ? square : std::numeric_limits<float>::max();
}

// The largest tenth count as the next largest does. Outliers must thus be a tenth of the sample to
// show, and a fifth of the rows show in full.
double robust_mean(std::span<double> errors) {
  const auto cap = errors.end() - 1 - std::ssize(errors) / 10;
  std::ranges::nth_element(errors, cap);
  std::fill(cap + 1, errors.end(), *cap);
  return std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
}

double drift_from(const Ivf::Baseline& baseline, double imbalance, double error) {
  const double usual = baseline.imbalance != 0 ? baseline.imbalance : kUsualImbalance;
  return std::max({1.0, imbalance / usual, baseline.error != 0 ? error / baseline.error : 0});
}

}  // namespace gpuann
