#include "cuda/ivf/second_lists.hpp"

#include <algorithm>

#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

constexpr int64_t kFewVectors = 7;

// A warp for each vector weighs all of its candidates in one pass. With no `first` it is for
// choose_both().
__global__ void weigh_candidates(const CentroidView centroids, const float* vectors, int count,
                                 const uint32_t* first, const Candidates nearest, uint32_t* lists,
                                 float* repeated) {
  constexpr int kCandidates = Ivf::kSpillCandidates;
  static_assert(2 * kCandidates == 32, "a pair of lanes ends with the two sums of a candidate");
  const int64_t vector = warp_item();
  if (vector >= count) return;
  const size_t dimension = centroids.dimension;
  const uint32_t own = first != nullptr ? first[vector] : nearest.of(vector)->position;
  const uint32_t mine =
      lane_id() / 2 < nearest.counts[vector] ? nearest.of(vector)[lane_id() / 2].position : own;
  const float* others[kCandidates];
#pragma unroll
  for (int c = 0; c < kCandidates; ++c)
    others[c] = centroids.values + __shfl_sync(kAllLanes, mine, 2 * c) * dimension;

  float square = 0;
  float sums[2 * kCandidates] = {};  // |r'|^2 and r'.r of each
#pragma unroll 2
  for (int i = lane_id(); i < dimension; i += 32) {
    const float x = __ldg(vectors + vector * dimension + i);
    if (first == nullptr)
      repeated[vector * dimension + i] = repeated[(count + vector) * dimension + i] = x;
    const float residual = x - __ldg(centroids.values + own * dimension + i);
    square = fmaf(residual, residual, square);
#pragma unroll
    for (int c = 0; c < kCandidates; ++c) {
      const float other = x - __ldg(others[c] + i);
      sums[2 * c] = fmaf(other, other, sums[2 * c]);
      sums[2 * c + 1] = fmaf(other, residual, sums[2 * c + 1]);
    }
  }
  const float length = sqrtf(warp_sum(square));
  const float sum = warp_sum_each(sums);
  const float along = length != 0 ? sum / length : 0;
  const float part = lane_id() % 2 == 0 ? sum : along * along;
  const float loss = part + __shfl_xor_sync(kAllLanes, part, 1);

  // A loss is not negative, so its bits are in its order, with NaN last.
  const auto rank = static_cast<unsigned long long>(__float_as_uint(loss)) << 32 | mine;
  const unsigned long long best = warp_min(mine != own ? rank : ~0ULL);
  if (lane_id() != 0) return;
  if (first == nullptr) lists[vector] = own, lists += count;
  lists[vector] = best != ~0ULL ? static_cast<uint32_t>(best) : (own + 1) % centroids.count;
}

}  // namespace

SecondLists::SecondLists(Arena& arena, const Gpu& gpu, const CentroidView& shape, int64_t most)
    : lists_(arena.take<uint32_t>(most + kFewVectors)),
      nearest_(arena, most, std::min(Ivf::kSpillCandidates, shape.count)),
      selector_(arena, gpu, shape, most, nearest_.capacity),
      is_for_few_(most <= kFewVectors && !selector_.on_tensor_cores()),
      repeated_(arena.take<float>(is_for_few_ ? 2 * most * shape.dimension : 0)) {}

const uint32_t* SecondLists::choose(const Workspace& workspace, const CentroidView& centroids,
                                    const float* vectors, int count, const uint32_t* first) const {
  selector_.select(workspace, centroids, {vectors, centroids.dimension, false}, count, nullptr,
                   nullptr, nearest_);
  launch(weigh_candidates, warp_each(count), workspace, centroids, vectors, count, first, nearest_,
         lists_, repeated_);
  return lists_;
}

Residuals SecondLists::choose_both(const Workspace& workspace, const CentroidView& centroids,
                                   const Residuals& vectors) const {
  choose(workspace, centroids, vectors.vectors, static_cast<int>(vectors.count), nullptr);
  return {repeated_, 2 * vectors.count, vectors.origins, lists_};
}

}  // namespace gpuann::cuda
