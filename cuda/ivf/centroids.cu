#include "cuda/ivf/centroids.hpp"

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "cuda/gemm/gemm.cuh"

namespace gpuann::cuda {
namespace {

constexpr int kBlockComponents = 8;  // a cache sector
constexpr int kMeasuringThreads = 1024;

// Sums over the threads that have the same component, always in the same order.
__device__ double component_sum(double value) {
  __shared__ double of_warps[kMeasuringThreads / 32][kBlockComponents];
  for (int distance = kBlockComponents; distance < 32; distance *= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  __syncthreads();
  if (lane_id() < kBlockComponents) of_warps[warp_id()][lane_id()] = value;
  __syncthreads();
  double sum = 0;
  for (const auto& of_warp : of_warps) sum += of_warp[threadIdx.x % kBlockComponents];
  return sum;
}

__global__ void __launch_bounds__(kMeasuringThreads)
    measure_components(const CentroidView centroids, float* centre, double* squares) {
  const int mine = blockIdx.x * kBlockComponents + threadIdx.x % kBlockComponents;
  const float* const values = centroids.values + min(mine, centroids.dimension - 1);
  const auto sum_of = [&](auto term) {
    double sum = 0;
#pragma unroll 8
    for (int64_t list = threadIdx.x / kBlockComponents; list < centroids.count;
         list += kMeasuringThreads / kBlockComponents) {
      sum += term(values[list * centroids.dimension]);
    }
    return component_sum(sum);
  };
  const float mean = sum_of([](double value) { return value; }) / centroids.count;
  const double energy = sum_of([&](double value) { return (value - mean) * (value - mean); });
  if (threadIdx.x < kBlockComponents && mine < centroids.dimension)
    centre[mine] = mean, squares[mine] = energy;
  if (thread_item() == 0) squares[centroids.dimension] = 0;
}

__global__ void find_longest(const CentroidView centroids, double* longest) {
  const int64_t list = warp_item();
  if (list >= centroids.count) return;
  double square = 0;
  for (int i = lane_id(); i < centroids.dimension; i += 32) {
    const double c = double{centroids.values[list * centroids.dimension + i]} - centroids.centre[i];
    square += c * c;
  }
  square = warp_sum(square);
  // Squares are not negative, so their bits are in their order.
  if (lane_id() == 0)
    atomicMax(reinterpret_cast<long long*>(longest), __double_as_longlong(square));
}

__global__ void write_tiles(const CentroidView centroids, std::byte* tiles) {
  const int group = warp_item() / kGroupRows;
  const int row = warp_item() % kGroupRows;
  const int64_t list = CentroidView::list_at(group, row);
  const bool real = list < centroids.count;
  const int dimension = centroids.dimension;
  const auto scaled = [&](int i) {
    return real ? (centroids.values[list * dimension + i] - centroids.centre[i]) * centroids.scale
                : 0;
  };
  float square = 0;
  for (int i = lane_id(); i < dimension; i += 32) square = fmaf(scaled(i), scaled(i), square);
  square = warp_sum(square);
  const auto column = [&](int i) -> float {
    if (i < dimension) return -2 * scaled(i);
    if (i == dimension) return 1;
    if (i == dimension + 1 && centroids.bonuses != nullptr)
      return real ? -2 * centroids.scale * centroids.bonuses[list] : 0;
    if (i == dimension + 1) return square;
    if (i == dimension + 2) return square - __half2float(__float2half(square));
    return i == dimension + 3 && !real ? CentroidView::kAbsent : 0;
  };
  write_line<kTileRows>(tiles, group / kTileGroups, line_of_row(group % kTileGroups, row),
                        centroids.slabs(), column);
}

}  // namespace

Centroids::Parts::Parts(Arena& arena, const CentroidView& shape)
    : values(arena.take<float>(static_cast<size_t>(shape.count) * shape.dimension)),
      centre(arena.take<float>(shape.dimension)),
      bonuses(arena.take<float>(shape.count)),
      tiles(arena.take<std::byte>(shape.tile_bytes())),
      squares(arena.take<double>(shape.dimension + 1)) {}

size_t Centroids::bytes_for(int count, int dimension) {
  Arena sizing;
  Parts(sizing, {.count = count, .dimension = dimension});
  return sizing.peak();
}

Centroids::Centroids(const Workspace& workspace, int count, int dimension)
    : view_{.count = count, .dimension = dimension},
      memory_(workspace.gpu().heap(), bytes_for(count, dimension)) {
  Arena arena(memory_.data(), nullptr);
  parts_ = Parts(arena, view_);
  view_.values = parts_.values;
  view_.centre = parts_.centre;
  view_.tiles = parts_.tiles;
}

void Centroids::assign(const Workspace& workspace, std::span<const float> values,
                       std::span<const float> bonuses) {
  const int dimension = view_.dimension;
  std::vector<double> squares(dimension + 1);
  workspace.copy(parts_.values, values.data(), values.size_bytes());
  workspace.copy(parts_.bonuses, bonuses.data(), bonuses.size_bytes());
  launch(measure_components, {dim3(ceil_div(dimension, kBlockComponents)), kMeasuringThreads},
         workspace, view_, parts_.centre, parts_.squares);
  launch(find_longest, warp_each(view_.count), workspace, view_, parts_.squares + dimension);
  workspace.copy(squares.data(), parts_.squares, squares.size() * sizeof(double));
  workspace.wait();

  const auto energies = std::span(squares).first(dimension);
  const double mean_square = std::reduce(energies.begin(), energies.end()) / view_.count;
  double largest_bonus = 0;
  for (const double bonus : bonuses) largest_bonus = std::max(largest_bonus, std::abs(bonus));
  const double fitting =
      CentroidView::kLongest / std::max({std::sqrt(squares.back()), largest_bonus, 0x1p-50});
  view_.scale = std::exp2(std::floor(std::log2(fitting)));
  view_.typical_length = view_.scale * std::sqrt(mean_square);
  view_.rounding = half_rounding(energies);
  view_.bonuses = bonuses.empty() ? nullptr : parts_.bonuses;
  view_.largest_bonus = view_.scale * largest_bonus;
  launch(write_tiles, warp_each(view_.padded_count()), workspace, view_, parts_.tiles);
}

// It waits after each step, since a failure in the next would free what the GPU works on.
GpuIvf::GpuIvf(const Workspace& workspace, const Ivf& ivf)
    : centroids_(workspace, ivf.lists, ivf.dimension) {
  centroids_.assign(workspace, ivf.centroids);
  workspace.wait();
  if (ivf.is_optimistic()) {
    const std::vector<float> extended = ivf.optimistic_centroids();
    std::vector<float> values;
    std::vector<float> bonuses;
    for (auto row = extended.begin(); row != extended.end(); row += ivf.probing_dimension()) {
      values.insert(values.end(), row, row + ivf.dimension);
      bonuses.push_back(row[ivf.dimension]);
    }
    const double mean = std::reduce(bonuses.begin(), bonuses.end(), 0.0) / ivf.lists;
    for (float& bonus : bonuses) bonus -= mean;
    optimistic_.emplace(workspace, ivf.lists, ivf.dimension).assign(workspace, values, bonuses);
    workspace.wait();
  }
  if (ivf.by_residual) return;
  zeros_ = Allocation(workspace.gpu().heap(), ivf.centroids.size() * sizeof(float));
  workspace.zero(zeros_.data(), zeros_.bytes());
  workspace.wait();
}

}  // namespace gpuann::cuda
