#include "cuda/model/centroids.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "cuda/device/warp.cuh"
#include "cuda/model/rounding.hpp"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

__global__ void write_halves(const CentroidView centroids, __half* halves) {
  const int64_t list = warp_item();
  if (list >= centroids.padded_count()) return;
  const bool real = list < centroids.count;
  const int dimension = centroids.dimension;
  __half* const row = halves + list * centroids.depth();
  float square = 0;
  for (int i = lane_id(); i < dimension; i += 32) {
    const float c = real ? centroids.values[list * dimension + i] - centroids.centre[i] : 0;
    const float scaled = c * centroids.scale;
    row[i] = __float2half(-2 * scaled);
    square = fmaf(scaled, scaled, square);
  }
  square = warp_sum(square);
  float extra = 0;
  if (lane_id() == 0) extra = 1;
  if (lane_id() == 1) extra = square;
  if (lane_id() == 2) extra = square - __half2float(__float2half(square));
  if (lane_id() == 3 && !real) extra = INFINITY;
  if (dimension + lane_id() < centroids.depth()) row[dimension + lane_id()] = __float2half(extra);
}

std::vector<float> mean_of(std::span<const float> values, size_t dimension) {
  std::vector<double> sums(dimension);
  for (size_t start = 0; start < values.size(); start += dimension) {
    for (size_t i = 0; i < dimension; ++i) sums[i] += values[start + i];
  }
  std::vector<float> mean(dimension);
  for (size_t i = 0; i < dimension; ++i) mean[i] = sums[i] * dimension / values.size();
  return mean;
}

}  // namespace

Centroids::Centroids(const Workspace& workspace, int count, int dimension)
    : view_{.count = count, .dimension = dimension},
      values_(workspace.gpu().heap(), sizeof(float) * count * dimension),
      centre_(workspace.gpu().heap(), sizeof(float) * dimension),
      halves_(workspace.gpu().heap(), sizeof(__half) * view_.padded_count() * view_.depth()) {
  view_.values = values_.data<float>();
  view_.centre = centre_.data<float>();
  view_.halves = halves_.data<__half>();
}

void Centroids::assign(const Workspace& workspace, std::span<const float> values) {
  const size_t dimension = view_.dimension;
  const std::vector<float> centre = mean_of(values, dimension);
  std::vector<double> energies(dimension);
  double longest = 0;
  for (size_t start = 0; start < values.size(); start += dimension) {
    double square = 0;
    for (size_t i = 0; i < dimension; ++i) {
      const double component = double{values[start + i]} - centre[i];
      square += component * component;
      energies[i] += component * component;
    }
    longest = std::max(longest, square);
  }
  const double mean_square = std::reduce(energies.begin(), energies.end()) / view_.count;
  const double fitting = CentroidView::kLongest / std::max(std::sqrt(longest), 0x1p-50);
  view_.scale = std::exp2(std::floor(std::log2(fitting)));
  view_.typical_length = view_.scale * std::sqrt(mean_square);
  view_.rounding = half_rounding(energies);

  workspace.copy(values_.data(), values.data(), values.size_bytes());
  workspace.copy(centre_.data(), centre.data(), centre_.bytes());
  launch(write_halves, warp_each(view_.padded_count()), workspace, view_, halves_.data<__half>());
}

}  // namespace gpuann::cuda
