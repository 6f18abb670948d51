// Finding the best hits of one query, by one block: bound the k-th score, collect what is under the
// bound, sort that by (score, id), and settle in fp32 what rounding leaves open at the k-th place.
//
// A source gives a query's scores. source.row(place in the set, query) has
//   each_minimum(visit)       visit(key), over the block, for keys that each stand for one hit or
//   more each_under(limit, visit)  visit(key, position), over the block, for every hit up to
//   `limit` incomplete(keep)          whether hits may be missing
//
// A judge knows what positions mean. It has id(position), kApproximate, and if that is true
//   window(query, score)            how far apart two scores near this one can be and still be in
//                                   the wrong order
//   rescore(query, position, pivot) an exact score, by one warp
//   kRelative                       that score is only relative to the hit at `pivot`
#pragma once

#include <cstdint>

#include "cuda/best/hits.hpp"
#include "cuda/device/block.cuh"
#include "cuda/device/keys.cuh"

namespace gpuann::cuda {

struct alignas(16) Hit {
  uint32_t key;
  uint32_t position;
  int64_t id;

  __device__ bool operator<(const Hit& other) const {
    return key < other.key || (key == other.key && id < other.id);
  }
};

template <class Row, class Judge>
class BestHits {
 public:
  // `hits` has `room` slots, at least `keep`.
  __device__ BestHits(const Row& row, const Judge& judge, uint32_t query, uint32_t keep, Hit* hits,
                      uint32_t room)
      : row_(row), judge_(judge), query_(query), keep_(keep), hits_(hits), room_(room) {}

  // Returns false, having given up, if `may_fail` and the scores are too close to settle.
  __device__ bool find(bool may_fail) {
    const auto minima = [&](auto visit) { row_.each_minimum(visit); };
    const Bound<uint32_t> bound = block_bound<uint32_t>(minima, keep_, keep_ + keep_ / 8 + 2);
    const uint32_t limit = bound.count >= keep_ ? bound.key : kLastKey;
    if (!collect_near(limit) && !collect_tightly(limit, may_fail)) return false;

    for (uint32_t i = threadIdx.x; i < count_; i += blockDim.x) {
      hits_[i].id = judge_.id(hits_[i].position);
    }
    __syncthreads();
    block_sort(hits_, count_);
    if constexpr (Judge::kApproximate) settle_last_place();
    count_ = min(count_, keep_);
    return true;
  }

  __device__ uint32_t count() const { return count_; }

 private:
  // Gathers the hits up to `limit` that accept(key, position) lets in. Returns whether they fit.
  template <class Accept>
  __device__ bool collect(uint32_t limit, Accept accept) {
    __shared__ uint32_t collected;
    if (threadIdx.x == 0) collected = 0;
    __syncthreads();
    row_.each_under(limit, [&](uint32_t key, uint32_t position) {
      if (!accept(key, position)) return;
      const uint32_t slot = atomicAdd(&collected, 1U);
      if (slot < room_) hits_[slot].key = key, hits_[slot].position = position;
    });
    __syncthreads();
    count_ = collected;
    __syncthreads();
    return count_ <= room_;
  }

  // Gathers every hit that may truly be as good as `limit`.
  __device__ bool collect_near(uint32_t limit) {
    if constexpr (Judge::kApproximate) {
      const float score = from_key(limit);
      limit = min(to_key(score + judge_.window(query_, score)), kLastKey);
    }
    return collect(limit, [](uint32_t, uint32_t) { return true; });
  }

  // The slow way, for when the good hits share groups, or tie.
  __device__ bool collect_tightly(uint32_t loose_limit, bool may_fail) {
    const auto keys = [&](auto visit) {
      row_.each_under(loose_limit, [&](uint32_t key, uint32_t) { visit(key); });
    };
    const uint32_t limit = block_bound<uint32_t>(keys, keep_, keep_).key;
    if constexpr (Judge::kApproximate) {
      if (collect_near(limit)) return true;
      if (may_fail) return false;
    }
    if (collect(limit, [](uint32_t, uint32_t) { return true; })) return true;

    collect(limit, [&](uint32_t key, uint32_t) { return key < limit; });
    const uint32_t places = keep_ - count_;
    const auto tied_ids = [&](auto visit) {
      row_.each_under(limit, [&](uint32_t key, uint32_t position) {
        if (key == limit) visit(static_cast<unsigned long long>(judge_.id(position)));
      });
    };
    const int64_t last_id = block_bound<unsigned long long>(tied_ids, places, places).key;
    return collect(limit, [&](uint32_t key, uint32_t position) {
      return key < limit || judge_.id(position) <= last_id;
    });
  }

  // Re-scores the hits that rounding may have put on the wrong side of the last place.
  __device__ void settle_last_place() {
    if (count_ <= keep_) return;
    const auto score = [&](uint32_t i) { return from_key(hits_[i].key); };
    const float window = judge_.window(query_, score(keep_ - 1));
    const float low = score(keep_) - window;
    const float high = score(keep_ - 1) + window;
    if (!(score(keep_) <= high)) return;
    uint32_t first = keep_ - 1;
    uint32_t end = keep_ + 1;
    while (first > 0 && score(first - 1) >= low) --first;
    while (end < count_ && score(end) <= high) ++end;
    const uint32_t pivot = hits_[keep_].position;
    __syncthreads();
    for (uint32_t i = first + warp_id(); i < end; i += warp_count()) {
      const uint32_t key = to_key(judge_.rescore(query_, hits_[i].position, pivot));
      if (lane_id() == 0) hits_[i].key = min(key, kLastKey);
    }
    __syncthreads();
    if (Judge::kRelative) {
      block_sort(hits_ + first, end - first);
    } else {
      block_sort(hits_, end);
    }
  }

  Row row_;
  const Judge& judge_;
  uint32_t query_;
  uint32_t keep_;
  Hit* hits_;
  uint32_t room_;
  uint32_t count_ = 0;
};

__device__ inline void write_hits(const Destination& to, uint32_t query, const Hit* hits,
                                  uint32_t count, uint32_t keep) {
  if (to.ids != nullptr) {
    for (uint32_t i = threadIdx.x; i < keep; i += blockDim.x) {
      const size_t slot = size_t{query} * keep + i;
      to.ids[slot] = i < count ? hits[i].id : -1;
      to.distances[slot] = fmaf(to.factor, from_key(i < count ? hits[i].key : kLastKey), 0.0F);
    }
    if (to.counts != nullptr && threadIdx.x == 0) to.counts[query] = count;
  }
  if (to.kept.items != nullptr) {
    const uint32_t start = to.append ? to.kept.counts[query] : 0;
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
      to.kept.of(query)[start + i] = {hits[i].key, hits[i].position};
    }
    __syncthreads();
    if (threadIdx.x == 0) to.kept.counts[query] = start + count;
  }
}

// The whole job, by every thread of the block. The destination may be the source's own buffer.
template <class Row, class Judge>
__device__ void select_best(const Row& row, const Judge& judge, const Destination& to,
                            uint32_t query, uint32_t keep, Hit* hits, uint32_t room) {
  uint32_t count = 0;
  if (to.skipped == nullptr || to.skipped[query] == 0) {
    BestHits best(row, judge, query, keep, hits, room);
    if (!row.incomplete(keep) && best.find(to.retries != nullptr)) {
      count = best.count();
    } else if (threadIdx.x == 0) {
      to.retries[query] = 1;
    }
  }
  write_hits(to, query, hits, count, keep);
}

}  // namespace gpuann::cuda
