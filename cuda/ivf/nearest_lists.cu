#include "cuda/ivf/nearest_lists.hpp"

#include <algorithm>

#include "cuda/flat/direct_scan.cuh"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// For block_topk(), of a vector's scores against the centroids.
struct CentroidRescorer {
  static constexpr Scores kScores = Scores::ranks;

  const float* centroids;
  Queries vectors;
  const float* margins;  // [vector], or null
  float relative;        // to the score, added to the margin
  const float* bonuses = nullptr;
  uint32_t doubts = 0;

  __device__ int64_t id(uint32_t list) const { return list; }

  __device__ float margin(uint32_t vector, float score) const {
    return (margins != nullptr ? margins[vector] : 0) + relative * fabsf(score);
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
      sum = fmaf(p - c, vectors.inner_product ? x : (x - p) + (x - c), sum);
    }
    sum = warp_sum(sum);
    if (bonuses == nullptr) return sum;
    return fmaf(bonuses[pivot] - bonuses[list], vectors.lengths[vector], sum);
  }
};

// ---- Probing

// Margins relative to the score. Storing a score as a half moves it by up to 2^-11, and two are
// compared. For two fp32 sums, 8 roundings of 2^-24 are an allowance for the usual error, and not
// the worst case.
constexpr float kHalfRounding = 0x1p-10F;
constexpr float kFloatRounding = 0x1p-21F;

// A thread looks after some pairs of minima, and reads only the eights behind those that pass.
struct EstimateSource {
  AllEstimates estimates;
  int groups;

  struct Row {
    const __half* scores;
    const __half2* minima;
    int pairs;
    float least;  // of this thread's

    static constexpr float kLargest = CentroidView::kAbsent / 2;

    __device__ bool incomplete(uint32_t /*keep*/) const { return false; }

    template <class Visit>
    __device__ void each_minimum(uint32_t keep, Visit visit) const {
      if (2 * keep <= min(blockDim.x, pairs)) {
        if (least <= kLargest) visit(to_key(least));
        return;
      }
      // Too few minima give a loose bound, and then every score stands for itself.
      const bool all = keep > pairs;
      const __half2* const values = all ? reinterpret_cast<const __half2*>(scores) : minima;
      for (int pair = threadIdx.x; pair < (all ? 8 * pairs : pairs); pair += blockDim.x) {
        const float2 two = __half22float2(values[pair]);
        if (two.x <= kLargest) visit(to_key(two.x));
        if (two.y <= kLargest) visit(to_key(two.y));
      }
    }

    template <class Visit>
    __device__ void each_under(uint32_t limit_key, Visit visit) const {
      const float limit = fminf(from_key(limit_key), kLargest);
      if (least > limit) return;
      // Finding what passes first lets the lanes' loads of scores be in flight together.
      constexpr int kAtATime = 16;
      for (int first = threadIdx.x; first < pairs; first += kAtATime * blockDim.x) {
        uint32_t passing = 0;
#pragma unroll 4
        for (int i = 0, pair = first; i < kAtATime && pair < pairs; ++i, pair += blockDim.x) {
          passing |= under(minima[pair], limit) << 2 * i;
        }
        for (; passing != 0; passing &= passing - 1) {
          const int bit = __ffs(passing) - 1;
          const int minimum = 2 * (first + bit / 2 * blockDim.x) + bit % 2;
          each_of_eight(CentroidView::list_at(minimum / 8, minimum % 8 * 8), limit, visit);
        }
      }
    }

    template <class Visit>
    __device__ void each_of_eight(int list, float limit, Visit visit) const {
      const uint4 eight = *reinterpret_cast<const uint4*>(scores + list);
      uint32_t hits = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        hits |= under(reinterpret_cast<const __half2*>(&eight)[i], limit) << 2 * i;
      for (; hits != 0; hits &= hits - 1) {
        const int i = __ffs(hits) - 1;
        const uint32_t bits =
            __byte_perm(i < 4 ? eight.x : eight.z, i < 4 ? eight.y : eight.w, 0x10 + i % 4 * 0x22);
        visit(to_key(__half2float(__ushort_as_half(bits))), list + i);
      }
    }

    static __device__ uint32_t under(__half2 two, float limit) {
      return uint32_t{__low2float(two) <= limit} | uint32_t{__high2float(two) <= limit} << 1;
    }
  };

  __device__ Row row(size_t place, uint32_t /*vector*/) const {
    Row row{estimates.scores + place * groups * kGroupRows,
            reinterpret_cast<const __half2*>(estimates.minima) + place * groups * 4, groups * 4,
            INFINITY};
#pragma unroll 8
    for (int pair = threadIdx.x; pair < row.pairs; pair += blockDim.x) {
      const float2 two = __half22float2(row.minima[pair]);
      row.least = fminf(row.least, fminf(two.x, two.y));
    }
    return row;
  }
};

// Scores directly the vectors whose fp16 scores were too close to rank. Each block looks after
// every gridDim.x-th of them, with its own row of `keys`.
__global__ void __launch_bounds__(kMostSelectThreads)
    select_again(const QuerySet set, const uint8_t* retries, const MatrixRows lists,
                 const __grid_constant__ CentroidRescorer rescorer, const DenseKeys keys,
                 const __grid_constant__ Destination destination, uint32_t keep, uint32_t room,
                 Candidate* spill) {
  pdl_wait();
  bool any = false;
  for (int i = blockIdx.x + threadIdx.x * gridDim.x; i < set.count; i += blockDim.x * gridDim.x) {
    any = any || retries[set[i]] != 0;
  }
  if (__syncthreads_or(any) == 0) return;
  for (int i = blockIdx.x; i < set.count; i += gridDim.x) {
    const uint32_t vector = set[i];
    if (retries[vector] == 0) continue;
    for (uint32_t group = warp_id(); group < keys.length / kDirectGroup; group += warp_count()) {
      score_group<FloatVector, 1>(lists.group(group * kDirectGroup), group, rescorer.vectors,
                                  {.count = 1, .first = vector}, 0, keys, blockIdx.x);
    }
    __syncthreads();
    block_topk(DenseSource{keys}.row(blockIdx.x, vector), rescorer, destination, vector, keep,
               block_hits(spill, room), room);
    __syncthreads();
  }
}

// A thread for each probe.
__global__ void read_distances(const QuerySet set, const Candidates chosen, const __half* scores,
                               size_t stride, const ScoreFrame* frames, const uint8_t* failures,
                               float* distances) {
  pdl_wait();
  const uint32_t place = thread_item() / chosen.capacity;
  const uint32_t probe = thread_item() % chosen.capacity;
  if (place >= set.count) return;
  const uint32_t vector = set[place];
  if (probe >= chosen.counts[vector]) return;
  const float score = __half2float(scores[place * stride + chosen.of(vector)[probe].position]);
  distances[size_t{vector} * chosen.capacity + probe] =
      failures[vector] == 0 ? fmaf(frames[vector].unit, score, frames[vector].offset) : NAN;
}

uint32_t direct_stride(const CentroidView& shape) { return round_up(shape.count, kPageRows); }

int fitting(const Gpu& gpu, size_t bytes_each, uint32_t keep, int64_t most) {
  return tuning::coarse_batch(gpu.scratch_cap(), bytes_each + TopK::scratch_bytes(keep), most);
}

int fitting_directly(const Gpu& gpu, const CentroidView& shape, uint32_t keep, int64_t most) {
  return fitting(gpu, DenseKeys::kRowBytes * direct_stride(shape), keep, most);
}

// ---- Assigning

// A warp's search among the lists that may be a vector's nearest. Each is compared with the best so
// far.
class NearestList {
 public:
  __device__ NearestList(const CentroidRescorer& rescorer, uint32_t vector)
      : rescorer_(rescorer), vector_(vector) {}

  __device__ void consider(uint32_t list) {
    if (best_ != kNone) {
      const float loss = rescorer_.rescore(vector_, list, best_);
      if (!(loss < 0 || (loss == 0 && list < best_))) return;
    }
    best_ = list;
  }

  // Distances from differences, eight at a time, leave few of a group to be compared.
  __device__ void consider_group(const CentroidView& centroids, int group) {
    const float* const vectors[1] = {rescorer_.vectors[vector_]};
    const MatrixRows rows{centroids.values, centroids.dimension, centroids.count + 0U, nullptr};
    float mine[2] = {};  // lane l keeps row l / 4 of eights l % 4 and l % 4 + 4
#pragma unroll 1
    for (int eight = 0; eight < kGroupRows / kDirectGroup; ++eight) {
      const int first = CentroidView::list_at(group, eight * kDirectGroup);
      const float distance =
          first < centroids.count
              ? sum_group<FloatVector, false>(rows.group(first), vectors, centroids.dimension)
              : INFINITY;
      least_ = fminf(least_, warp_min(distance));
      if (eight == lane_id() % 4) mine[0] = distance;
      if (eight == lane_id() % 4 + 4) mine[1] = distance;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int list =
          CentroidView::list_at(group, (4 * half + lane_id() % 4) * kDirectGroup + lane_id() / 4);
      // As kFloatRounding, with a factor of two to spare.
      const bool close = list < centroids.count && !(mine[half] > least_ * (1 + 0x1p-20F));
      for (unsigned lanes = __ballot_sync(kAllLanes, close); lanes != 0; lanes &= lanes - 1)
        consider(__shfl_sync(kAllLanes, list, __ffs(lanes) - 1));
    }
  }

  __device__ uint32_t best() const { return best_ != kNone ? best_ : 0; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  const CentroidRescorer& rescorer_;
  uint32_t vector_;
  uint32_t best_ = kNone;
  float least_ = INFINITY;  // of the distances that consider_group() has seen
};

__device__ uint32_t tag_of(float score) { return __float_as_uint(score) & GroupBest::kTagMask; }

// By a warp: the nearest list of those in a vector's groups that are within `limit`.
__device__ uint32_t resolve(const CentroidView& centroids, const CentroidRescorer& rescorer,
                            uint32_t vector, const GroupBest* groups, size_t stride, float limit) {
  NearestList nearest(rescorer, vector);
  for (int first = 0; first < centroids.groups(); first += 32) {
    const bool exists = first + lane_id() < centroids.groups();
    const float score = exists ? groups[(first + lane_id()) * stride].score : 0;
    for (unsigned lanes = __ballot_sync(kAllLanes, exists && !(score > limit)); lanes != 0;
         lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const uint32_t tag = tag_of(__shfl_sync(kAllLanes, score, lane));
      if (tag < GroupBest::kCrowded && limit < INFINITY) {
        nearest.consider(CentroidView::list_at(first + lane, tag));
      } else {
        nearest.consider_group(centroids, first + lane);
      }
    }
  }
  return nearest.best();
}

constexpr float kUnambiguous = -INFINITY;  // in place of a limit

// A thread for each vector writes the list with the least estimate. If another is within the
// margin, it also writes the limit under which lists must be compared again.
__global__ void pick_nearest(const CentroidView centroids,
                             const __grid_constant__ CentroidRescorer rescorer, const QuerySet set,
                             const GroupBest* all, const uint8_t* failures, uint32_t* lists,
                             float* limits) {
  pdl_wait();
  const int64_t place = thread_item();
  if (place >= set.count) return;
  const uint32_t vector = set[place];
  float least = INFINITY;
  float second = INFINITY;
  int nearest = 0;
#pragma unroll 16
  for (int group = 0; group < centroids.groups(); ++group) {
    const float score = all[static_cast<size_t>(group) * set.count + place].score;
    if (score < least) nearest = group;
    second = fminf(second, fmaxf(least, score));
    least = fminf(least, score);
  }
  const float limit = failures[vector] != 0 ? INFINITY : least + rescorer.margin(vector, least);
  const bool unambiguous = second > limit && tag_of(least) < GroupBest::kCrowded;
  lists[vector] = CentroidView::list_at(nearest, tag_of(least));
  limits[place] = unambiguous ? kUnambiguous : limit;
}

// Ambiguous vectors are rare and slow, so a warp takes few vectors.
constexpr int kVectorsOfWarp = 4;

__global__ void resolve_ambiguous(const CentroidView centroids,
                                  const __grid_constant__ CentroidRescorer rescorer,
                                  const QuerySet set, const GroupBest* all, const float* limits,
                                  uint32_t* lists) {
  pdl_wait();
  const int64_t first = warp_item() * kVectorsOfWarp;
  const float limit = lane_id() < kVectorsOfWarp && first + lane_id() < set.count
                          ? limits[first + lane_id()]
                          : kUnambiguous;
  for (unsigned lanes = __ballot_sync(kAllLanes, limit != kUnambiguous); lanes != 0;
       lanes &= lanes - 1) {
    const int lane = __ffs(lanes) - 1;
    const uint32_t vector = set[first + lane];
    const uint32_t list = resolve(centroids, rescorer, vector, all + first + lane, set.count,
                                  __shfl_sync(kAllLanes, limit, lane));
    if (lane_id() == 0) lists[vector] = list;
  }
}

// Only scores that are NaN leave a vector without a list.
__global__ void take_first(const Candidates chosen, int count, uint32_t* lists) {
  pdl_wait();
  const int64_t i = thread_item();
  if (i < count) lists[i] = chosen.counts[i] != 0 ? chosen.items[i].position : 0;
}

}  // namespace

ProbeSelector::ProbeSelector(Arena& arena, const Gpu& gpu, const CentroidView& shape, int64_t most,
                             uint32_t keep)
    : on_tensor_cores_(tuning::coarse_on_tensor_cores(most, shape.count, shape.dimension)),
      batch_(on_tensor_cores_ ? fitting(gpu,
                                        CoarseGemm::bytes_each(shape) +
                                            sizeof(__half) * shape.padded_count() / 8 * 9,
                                        keep, most)
                              : fitting_directly(gpu, shape, keep, most)),
      direct_rows_(on_tensor_cores_
                       ? fitting_directly(gpu, shape, keep, std::min(batch_, gpu.multiprocessors()))
                       : batch_),
      direct_{.keys = arena.take<uint32_t>(size_t{direct_stride(shape)} * direct_rows_),
              .minima =
                  arena.take<uint32_t>(size_t{direct_stride(shape)} / kDirectGroup * direct_rows_),
              .stride = direct_stride(shape),
              .group = kDirectGroup,
              .length = direct_stride(shape)},
      topk_(arena, batch_, keep) {
  if (!on_tensor_cores_) return;
  gemm_.emplace(arena, shape, batch_, most);
  const size_t scores = static_cast<size_t>(batch_) * shape.padded_count();
  estimates_ = {arena.take<__half>(scores), arena.take<__half>(scores / 8)};
}

void ProbeSelector::select(const Workspace& workspace, const CentroidView& centroids,
                           const Queries& vectors, int count, const uint8_t* excluded,
                           const uint8_t* skipped, const Candidates& chosen,
                           float* distances) const {
  const CentroidRescorer direct_rescorer{centroids.values, vectors, nullptr, kFloatRounding,
                                         centroids.bonuses};
  const MatrixRows rows{centroids.values, centroids.dimension,
                        static_cast<uint32_t>(centroids.count), excluded, centroids.bonuses};
  const Destination destination{.kept = chosen, .skipped = skipped};
  for (int start = 0; start < count; start += batch_) {
    if (start > 0) workspace.checkpoint();
    const QuerySet set = QuerySet{count}.part(start, batch_);
    if (!on_tensor_cores_) {
      const DenseSource source{scan_matrix(workspace, vectors, set, rows, direct_)};
      topk_.run(workspace, set, source, direct_rescorer, destination, centroids.count / 32);
      continue;
    }
    gemm_->estimate_all(workspace, centroids, vectors, set, excluded, estimates_);
    topk_.run(workspace, set, EstimateSource{estimates_, centroids.groups()},
              CentroidRescorer{centroids.values, vectors, gemm_->margins(), kHalfRounding,
                               centroids.bonuses,
                               distances != nullptr ? topk_.keep() / tuning::kProbesPerDoubt : 0},
              {.kept = chosen, .skipped = skipped, .retries = gemm_->failures()},
              tuning::probe_threads(centroids.count, topk_.keep()));
    launch_pdl(select_again, topk_.grid(direct_rows_, kMostSelectThreads), workspace, set,
               gemm_->failures(), rows, direct_rescorer, direct_, destination, topk_.keep(),
               topk_.room(), topk_.spill());
    if (distances == nullptr) continue;
    launch_pdl(read_distances, thread_each(int64_t{set.count} * chosen.capacity), workspace, set,
               chosen, estimates_.scores, centroids.padded_count(), gemm_->frames(),
               gemm_->failures(), distances);
  }
}

Assigner::Assigner(Arena& arena, const Gpu& gpu, const CentroidView& shape, int64_t most)
    : lists_(arena.take<uint32_t>(most)) {
  if (most < tuning::kFewestEstimatedRows ||
      !tuning::coarse_on_tensor_cores(most, shape.count, shape.dimension)) {
    chosen_ = Candidates(arena, most, 1);
    probe_selector_.emplace(arena, gpu, shape, most, 1);
    return;
  }
  const size_t bytes_each =
      CoarseGemm::bytes_each(shape) + shape.groups() * sizeof(GroupBest) + sizeof(float);
  batch_ = tuning::coarse_batch(gpu.scratch_cap(), bytes_each, most);
  gemm_.emplace(arena, shape, batch_, most);
  best_ = arena.take<GroupBest>(static_cast<size_t>(batch_) * shape.groups());
  limits_ = arena.take<float>(batch_);
}

const uint32_t* Assigner::assign(const Workspace& workspace, const CentroidView& centroids,
                                 const float* vectors, int count) const {
  const Queries all{vectors, centroids.dimension, false};
  if (probe_selector_) {
    probe_selector_->select(workspace, centroids, all, count, nullptr, nullptr, chosen_);
    launch_pdl(take_first, thread_each(count), workspace, chosen_, count, lists_);
    return lists_;
  }
  const CentroidRescorer rescorer{centroids.values, all, gemm_->margins(), GroupBest::kRounding};
  for (int start = 0; start < count; start += batch_) {
    if (start > 0) workspace.checkpoint();
    const QuerySet set = QuerySet{count}.part(start, batch_);
    gemm_->estimate_best(workspace, centroids, all, set, best_);
    launch_pdl(pick_nearest, thread_each(set.count), workspace, centroids, rescorer, set, best_,
               gemm_->failures(), lists_, limits_);
    launch_pdl(resolve_ambiguous, warp_each(ceil_div(set.count, kVectorsOfWarp)), workspace,
               centroids, rescorer, set, best_, limits_, lists_);
  }
  return lists_;
}

}  // namespace gpuann::cuda
