#include "cuda/model/list_chooser.hpp"

#include <algorithm>

#include "cuda/best/selector.cuh"
#include "cuda/best/sources.cuh"
#include "cuda/search/direct_scan.cuh"
#include "cuda/search/tuning.hpp"

namespace gpuann::cuda {
namespace {

struct ListJudge {
  static constexpr Scores kScores = Scores::ranks;

  const float* centroids;
  Queries vectors;
  const float* windows;  // [vector], or null
  float relative;        // to the score, added to the window

  __device__ int64_t id(uint32_t list) const { return list; }

  __device__ float window(uint32_t vector, float score) const {
    return (windows != nullptr ? windows[vector] : 0) + relative * fabsf(score);
  }

  // Factoring the difference from the pivot's score keeps its digits, however far the vector is.
  __device__ float rescore(uint32_t vector, uint32_t list, uint32_t pivot) const {
    const size_t dimension = vectors.dimension;
    float sum = 0;
#pragma unroll 4
    for (size_t i = lane_id(); i < dimension; i += 32) {
      const float x = vectors[vector][i];
      const float c = centroids[list * dimension + i];
      const float p = centroids[pivot * dimension + i];
      sum = fmaf(p - c, vectors.product ? x : (x - p) + (x - c), sum);
    }
    return warp_sum(sum);
  }
};

constexpr float kFloatRounding = 0x1p-21F;  // of a sum of many floats
constexpr float kHalfRounding = 0x1p-10F;   // of the two fp16 scores that are compared

// The output of the product. Each thread reads eight scores at a time, and its least is its
// minimum.
struct HalfSource {
  const __half* scores;
  const uint8_t* closed;
  int eights;

  struct Row {
    const uint4* scores;
    const uint8_t* closed;
    int eights;
    float least;
    int least_at;  // the eight that holds it
    float second;  // the least of the other eights

    union Eight {
      uint4 bits;
      uint32_t words[4];
      __half2_raw pairs[4];
    };

    __device__ Eight load(int i) const {
      Eight eight{__ldg(scores + i)};
      if (closed == nullptr) return eight;
      const uint64_t flags = reinterpret_cast<const uint64_t*>(closed)[i];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        constexpr uint32_t kNan = 0x7fff;  // which no comparison lets through
        if ((flags >> 8 * j & 1) != 0) eight.words[j / 2] |= kNan << j % 2 * 16;
      }
      return eight;
    }

    static __device__ float least_of(const Eight& eight) {
      const __half2 two =
          __hmin2(__hmin2(eight.pairs[0], eight.pairs[1]), __hmin2(eight.pairs[2], eight.pairs[3]));
      return fminf(__low2float(two), __high2float(two));
    }

    __device__ bool incomplete(uint32_t /*keep*/) const { return false; }

    template <class Visit>
    __device__ void each_minimum(uint32_t /*keep*/, Visit visit) const {
      if (least < INFINITY) visit(to_key(least));
    }

    template <class Visit>
    __device__ void each_under(uint32_t limit_key, Visit visit) const {
      constexpr float kLargestHalf = 65504;
      const float limit = fminf(from_key(limit_key), kLargestHalf);
      if (least > limit) return;
      const bool only_one = second > limit;
      for (int i = only_one ? least_at : threadIdx.x; i < (only_one ? least_at + 1 : eights);
           i += blockDim.x) {
        const Eight eight = load(i);
        if (!(least_of(eight) <= limit)) continue;
        uint32_t hits = 0;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const float2 two = __half22float2(eight.pairs[j]);
          hits |= (uint32_t{two.x <= limit} | uint32_t{two.y <= limit} << 1) << 2 * j;
        }
        for (; hits != 0; hits &= hits - 1) {
          const int j = __ffs(hits) - 1;
          const uint4 b = eight.bits;
          const uint32_t word =
              (j & 4) != 0 ? ((j & 2) != 0 ? b.w : b.z) : ((j & 2) != 0 ? b.y : b.x);
          visit(to_key(__half2float(__ushort_as_half(word >> j % 2 * 16))), 8 * i + j);
        }
      }
    }
  };

  __device__ Row row(uint32_t place, uint32_t /*vector*/) const {
    Row row{reinterpret_cast<const uint4*>(scores) + size_t{place} * eights,
            closed,
            eights,
            INFINITY,
            0,
            INFINITY};
#pragma unroll 8
    for (int i = threadIdx.x; i < eights; i += blockDim.x) {
      const float least = fminf(Row::least_of(row.load(i)), INFINITY);  // never NaN
      row.second = fminf(row.second, fmaxf(row.least, least));
      if (least < row.least) row.least = least, row.least_at = i;
    }
    return row;
  }
};

// One warp writes a vector's side of the product (see CentroidView), and the window of its scores.
// A vector far from all centroids is scaled down, and loses its |x|^2, which would drown the rest.
// For inner product the row is (x / 2, 0, 0, 0, 1) at any scale, and is not moved.
__global__ void write_vector_halves(const CentroidView centroids, const Queries vectors,
                                    const QuerySet set, __half* halves, float* windows,
                                    uint8_t* retries) {
  const int64_t place = warp_item();
  if (place >= set.count) return;
  const uint32_t vector = set[place];
  const int dimension = vectors.dimension;
  const auto component = [&](int i) {
    return vectors[vector][i] - (vectors.product ? 0 : centroids.centre[i]);
  };
  float square = 0;
#pragma unroll 4
  for (int i = lane_id(); i < dimension; i += 32) square = fmaf(component(i), component(i), square);
  const float length = sqrtf(warp_sum(square));

  const bool near = !vectors.product && length * centroids.scale <= 2 * CentroidView::kLongest;
  const float scale = near ? centroids.scale : scale_to(length, CentroidView::kLongest);
  const float scaled_length = length * scale;
  __half* const row = halves + place * centroids.depth();
#pragma unroll 4
  for (int i = lane_id(); i < dimension; i += 32) {
    row[i] = __float2half(component(i) * (vectors.product ? scale / 2 : scale));
  }
  float extra = 0;
  if (lane_id() == 0 && near) extra = scaled_length * scaled_length;
  if ((lane_id() == 1 || lane_id() == 2) && !vectors.product) extra = scale / centroids.scale;
  if (lane_id() == 3) extra = 1;
  if (dimension + lane_id() < centroids.depth()) row[dimension + lane_id()] = __float2half(extra);

  if (lane_id() != 0) return;
  const float reach =
      near ? fminf(2 * scaled_length + centroids.typical_length, CentroidView::kLongest)
           : CentroidView::kLongest;
  // The second term is for components and scores that fp16 holds as subnormals.
  windows[vector] =
      centroids.rounding * scaled_length * reach + 0x1p-22F * (scaled_length + reach + 1);
  // A square that overflowed or vanished gave no scale.
  retries[vector] = !isfinite(length) || (!near && length < 0x1p-60F);
}

// Scores directly the vectors that fp16 could not settle. Each block looks after every gridDim.x-th
// of them, with its own row of `keys`.
__global__ void __launch_bounds__(kMostSelectThreads)
    choose_again(const QuerySet set, const uint8_t* retries, const MatrixRows lists,
                 const __grid_constant__ ListJudge judge, const DenseKeys keys,
                 const __grid_constant__ Destination destination, uint32_t keep, uint32_t room,
                 Candidate* spill) {
  bool any = false;
  for (int i = blockIdx.x + threadIdx.x * gridDim.x; i < set.count; i += blockDim.x * gridDim.x) {
    any = any || retries[set[i]] != 0;
  }
  if (__syncthreads_or(any) == 0) return;
  for (int i = blockIdx.x; i < set.count; i += gridDim.x) {
    const uint32_t vector = set[i];
    if (retries[vector] == 0) continue;
    for (uint32_t group = warp_id(); group < keys.length / kDirectGroup; group += warp_count()) {
      score_group<FloatVector, 1>(lists.group(group * kDirectGroup), group, judge.vectors,
                                  {.count = 1, .first = vector}, 0, keys, blockIdx.x);
    }
    __syncthreads();
    select_best(DenseSource{keys}.row(blockIdx.x, vector), judge, destination, vector, keep,
                block_hits(spill, room), room);
    __syncthreads();
  }
}

uint32_t direct_stride(const CentroidView& shape) { return round_up(shape.count, kPageRows); }

// How many vectors' scores fit in a share of the scratch.
int fitting(const Gpu& gpu, size_t bytes_each, uint32_t keep, int64_t most) {
  const size_t budget = std::min(gpu.scratch_cap() / 4, tuning::kCoarseScoreBytes);
  return std::clamp<int64_t>(budget / (bytes_each + Selector::scratch_bytes(keep)), 1, most);
}

int fitting_directly(const Gpu& gpu, const CentroidView& shape, uint32_t keep, int64_t most) {
  return fitting(gpu, size_t{5} * direct_stride(shape), keep, most);
}

}  // namespace

ListChooser::ListChooser(Arena& arena, const Gpu& gpu, const CentroidView& shape, int64_t most,
                         uint32_t keep)
    : by_product_(tuning::coarse_by_product(most, shape.count, shape.dimension) &&
                  Blas::available()),
      batch_(by_product_
                 ? fitting(gpu, sizeof(__half) * (shape.padded_count() + shape.depth()), keep, most)
                 : fitting_directly(gpu, shape, keep, most)),
      direct_rows_(by_product_
                       ? fitting_directly(gpu, shape, keep, std::min(batch_, gpu.multiprocessors()))
                       : batch_),
      direct_{.keys = arena.take<uint32_t>(size_t{direct_stride(shape)} * direct_rows_),
              .minima =
                  arena.take<uint32_t>(size_t{direct_stride(shape)} / kDirectGroup * direct_rows_),
              .stride = direct_stride(shape),
              .group = kDirectGroup,
              .length = direct_stride(shape)},
      selector_(arena, batch_, keep) {
  if (!by_product_) return;
  halves_ = arena.take<__half>(static_cast<size_t>(batch_) * shape.depth());
  scores_ = arena.take<__half>(static_cast<size_t>(batch_) * shape.padded_count());
  windows_ = arena.take<float>(most);
  retries_ = arena.take<uint8_t>(most);
  blas_ = arena.take<std::byte>(Blas::kScratchBytes);
}

void ListChooser::choose(const Workspace& workspace, const CentroidView& centroids,
                         const Queries& vectors, int count, const uint8_t* closed,
                         const uint8_t* skipped, const Candidates& chosen) const {
  const ListJudge direct_judge{centroids.values, vectors, nullptr, kFloatRounding};
  const Destination destination{.kept = chosen, .skipped = skipped};
  for (int start = 0; start < count; start += batch_) {
    if (start > 0) workspace.checkpoint();
    const QuerySet set = QuerySet{count}.part(start, batch_);
    if (!by_product_) {
      const DenseSource source{
          scan_matrix(workspace, vectors, set, centroids.values, centroids.count, closed, direct_)};
      selector_.run(workspace, set, source, direct_judge, destination, centroids.count / 32);
      continue;
    }
    launch(write_vector_halves, warp_each(set.count), workspace, centroids, vectors, set, halves_,
           windows_, retries_);
    const Product product{CUDA_R_16F,       halves_,   centroids.halves,
                          scores_,          set.count, centroids.padded_count(),
                          centroids.depth()};
    workspace.gpu().blas().multiply(product, blas_, workspace.stream());
    selector_.run(workspace, set, HalfSource{scores_, closed, centroids.padded_count() / 8},
                  ListJudge{centroids.values, vectors, windows_, kHalfRounding},
                  {.kept = chosen, .skipped = skipped, .retries = retries_},
                  tuning::probe_threads(centroids.count, selector_.keep()));
    launch(choose_again, selector_.grid(direct_rows_, kMostSelectThreads), workspace, set, retries_,
           MatrixRows{centroids.values, centroids.dimension, static_cast<uint32_t>(centroids.count),
                      closed},
           direct_judge, direct_, destination, selector_.keep(), selector_.room(),
           selector_.spill());
  }
}

}  // namespace gpuann::cuda
