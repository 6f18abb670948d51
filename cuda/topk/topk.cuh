// The top-k of one query, by one block. Scans keep the minimum of each group of scores. The k-th
// least of those minima bounds the k-th score from above, since each belongs to another row, so
// only the few groups under that bound need to be read. What they hold is collected and sorted. If
// scores are estimates, those within their margin of error of the k-th are scored again in fp32.
// Ties go in order of id. Selecting on chip, fused with the scan's output, follows Johnson, Douze
// and Jegou, "Billion-scale similarity search with GPUs", 2017, though they keep sorted queues in
// registers.
//
// A source gives a query's scores. source.row(place in the set, query) has
//   each_minimum(keep, visit)  visit(key), over the block, for keys that each stand for a hit
//   each_under(limit, visit)   visit(key, position), over the block, for every hit up to `limit`
//   incomplete(keep)           whether hits may be missing
//
// A rescorer knows what positions mean. It has id(position), a Scores kScores, and unless they are
// exact
//   margin(query, score)             how far apart two scores near this one can be, and still be
//                                    in the wrong order
//   rescore(query, position, pivot)  an exact score, by one warp
//   imprecise_below(margin)          for estimates: the score under which too few digits are right
//   doubts                           for ranks: how many may be left in the order of their
//   estimates
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/device/block.cuh"
#include "cuda/device/ptx.cuh"
#include "cuda/device/score.cuh"
#include "cuda/pages/pages.hpp"
#include "cuda/runtime/launch.cuh"
#include "cuda/topk/topk.hpp"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {

enum class Scores : uint8_t {
  exact,
  estimates,  // which the caller will see
  // Estimates that only serve to choose. Positions are ids, and rescore() is relative to `pivot`.
  ranks,
};

template <class Row, class Rescorer>
class BlockTopK {
 public:
  // `hits` has `room` slots, at least `keep`.
  __device__ BlockTopK(const Row& row, const Rescorer& rescorer, uint32_t query, uint32_t keep,
                       Candidate* hits, uint32_t room)
      : row_(row), rescorer_(rescorer), query_(query), keep_(keep), hits_(hits), room_(room) {}

  // Returns false, having given up, if `may_fail` and the scores are too close to rank.
  __device__ bool find(bool may_fail) {
    const auto minima = [&](auto visit) { row_.each_minimum(keep_, visit); };
    const Bound<uint32_t> bound = block_bound<uint32_t>(minima, keep_, keep_ + keep_ / 8 + 2);
    const uint32_t limit = bound.count >= keep_ ? bound.key : kLastKey;
    if (!collect_near(limit) && !collect_tightly(limit, may_fail)) return false;

    sort(0, count_);
    if constexpr (Rescorer::kScores != Scores::exact) rescore_boundary();
    if constexpr (Rescorer::kScores != Scores::ranks) order_ties();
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
      if (slot < room_) hits_[slot] = {key, position};
    });
    __syncthreads();
    count_ = collected;
    __syncthreads();
    return count_ <= room_;
  }

  // Gathers every hit that may truly be as good as `limit`.
  __device__ bool collect_near(uint32_t limit) {
    if constexpr (Rescorer::kScores != Scores::exact) {
      const float score = from_key(limit);
      limit = min(to_key(score + rescorer_.margin(query_, score)), kLastKey);
    }
    return collect(limit, [](uint32_t, uint32_t) { return true; });
  }

  // The slow way, for when the good hits share groups, or tie.
  __device__ bool collect_tightly(uint32_t loose_limit, bool may_fail) {
    const auto keys = [&](auto visit) {
      row_.each_under(loose_limit, [&](uint32_t key, uint32_t) { visit(key); });
    };
    const uint32_t limit = block_bound<uint32_t>(keys, keep_, keep_).key;
    if constexpr (Rescorer::kScores != Scores::exact) {
      if (collect_near(limit)) return true;
      if (may_fail) return false;
    }
    if (collect(limit, [](uint32_t, uint32_t) { return true; })) return true;

    collect(limit, [&](uint32_t key, uint32_t) { return key < limit; });
    const uint32_t places = keep_ - count_;
    const auto tied_ids = [&](auto visit) {
      row_.each_under(limit, [&](uint32_t key, uint32_t position) {
        if (key == limit) visit(static_cast<unsigned long long>(rescorer_.id(position)));
      });
    };
    const int64_t last_id = block_bound<unsigned long long>(tied_ids, places, places).key;
    return collect(limit, [&](uint32_t key, uint32_t position) {
      return key < limit || rescorer_.id(position) <= last_id;
    });
  }

  // By key, then by position, which needs no id fetched.
  __device__ void sort(uint32_t first, uint32_t end) const {
    block_sort_distinct(hits_ + first, end - first, [](const Candidate& a, const Candidate& b) {
      return (uint64_t{a.key} << 32 | a.position) < (uint64_t{b.key} << 32 | b.position);
    });
  }

  __device__ float score(uint32_t i) const { return from_key(hits_[i].key); }

  // Re-scores the hits that rounding may have put on the wrong side of the last place, and those
  // whose scores are too small to trust.
  __device__ void rescore_boundary() {
    if (count_ == 0) return;
    const uint32_t last = min(count_, keep_) - 1;
    const float margin = rescorer_.margin(query_, score(last));
    uint32_t first = last + 1;
    uint32_t end = last + 1;
    while (end < count_ && score(end) <= score(last) + margin) ++end;
    while (end > last + 1 && first > 0 && score(first - 1) >= score(last + 1) - margin) --first;
    uint32_t imprecise = 0;
    if constexpr (Rescorer::kScores == Scores::estimates) {
      while (imprecise < first && score(imprecise) < rescorer_.imprecise_below(margin)) ++imprecise;
    }
    count_ = end;
    if constexpr (Rescorer::kScores == Scores::ranks) {
      if (end - first <= rescorer_.doubts) return;
    }
    if (first == end && imprecise == 0) return;

    const uint32_t pivot = hits_[last].position;
    __syncthreads();
    for (uint32_t i = warp_id(); i < imprecise + end - first; i += warp_count()) {
      Candidate& hit = hits_[i < imprecise ? i : first + i - imprecise];
      const uint32_t key = to_key(rescorer_.rescore(query_, hit.position, pivot));
      if (lane_id() == 0) hit.key = min(key, kLastKey);
    }
    __syncthreads();
    if constexpr (Rescorer::kScores == Scores::estimates)
      first = imprecise > 0 ? 0 : first_disturbed(first, end);
    sort(first, end);
  }

  // Where the sorted hits before `first` stop being better than all from there to `end`.
  __device__ uint32_t first_disturbed(uint32_t first, uint32_t end) const {
    uint32_t least = kLastKey;
    for (uint32_t i = first; i < end; ++i) least = min(least, hits_[i].key);
    while (first > 0 && hits_[first - 1].key >= least) --first;
    __syncthreads();
    return first;
  }

  __device__ void order_ties() const {
    bool tied = false;
    for (uint32_t i = threadIdx.x; i < keep_ && i + 1 < count_; i += blockDim.x) {
      tied = tied || hits_[i].key == hits_[i + 1].key;
    }
    if (__syncthreads_or(tied) == 0) return;
    block_sort(hits_, count_, [&](const Candidate& a, const Candidate& b) {
      return a.key < b.key ||
             (a.key == b.key && rescorer_.id(a.position) < rescorer_.id(b.position));
    });
  }

  Row row_;
  const Rescorer& rescorer_;
  uint32_t query_;
  uint32_t keep_;
  Candidate* hits_;
  uint32_t room_;
  uint32_t count_ = 0;
};

template <class Rescorer>
__device__ void write_hits(const Rescorer& rescorer, const Destination& to, uint32_t query,
                           const Candidate* hits, uint32_t count, uint32_t keep) {
  if (to.ids != nullptr) {
    for (uint32_t i = threadIdx.x; i < keep; i += blockDim.x) {
      const size_t slot = size_t{query} * keep + i;
      to.ids[slot] = i < count ? rescorer.id(hits[i].position) : -1;
      to.distances[slot] = fmaf(to.factor, from_key(i < count ? hits[i].key : kLastKey), 0.0F);
    }
    if (to.counts != nullptr && threadIdx.x == 0) to.counts[query] = count;
  }
  if (to.kept.items != nullptr) {
    const uint32_t start = to.append ? to.kept.counts[query] : 0;
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x)
      to.kept.of(query)[start + i] = hits[i];
    __syncthreads();
    if (threadIdx.x == 0) to.kept.counts[query] = start + count;
  }
}

// The whole job, by every thread of the block. The destination may be the source's own buffer.
template <class Row, class Rescorer>
__device__ void block_topk(const Row& row, const Rescorer& rescorer, const Destination& to,
                           uint32_t query, uint32_t keep, Candidate* hits, uint32_t room) {
  uint32_t count = 0;
  if (to.skipped == nullptr || to.skipped[query] == 0) {
    BlockTopK best(row, rescorer, query, keep, hits, room);
    if (!row.incomplete(keep) && best.find(to.retries != nullptr)) {
      count = best.count();
    } else if (threadIdx.x == 0) {
      to.retries[query] = 1;
    }
  }
  write_hits(rescorer, to, query, hits, count, keep);
}

// ---- The kernel

constexpr int kMostSelectThreads = 512;

__device__ inline Candidate* block_hits(Candidate* spill, uint32_t room) {
  return spill != nullptr ? spill + size_t{blockIdx.x} * room : dynamic_shared<Candidate>();
}

template <class Source, class Rescorer>
__global__ void __launch_bounds__(kMostSelectThreads, 3)
    select_topk(const QuerySet queries, const __grid_constant__ Source source,
                const __grid_constant__ Rescorer rescorer,
                const __grid_constant__ Destination destination, uint32_t keep, uint32_t room,
                Candidate* spill) {
  pdl_wait();
  const uint32_t query = queries[blockIdx.x];
  block_topk(source.row(blockIdx.x, query), rescorer, destination, query, keep,
             block_hits(spill, room), room);
}

template <class Source, class Rescorer>
void TopK::run(const Workspace& workspace, const QuerySet& queries, const Source& source,
               const Rescorer& rescorer, const Destination& destination, int64_t width) const {
  const int64_t wanted = std::max(
      width, tuning::select_threads(queries.count, keep_, workspace.gpu().multiprocessors()));
  const auto threads =
      static_cast<int>(std::clamp<int64_t>(round_up(wanted, 32), 32, kMostSelectThreads));
  launch_pdl(select_topk<Source, Rescorer>, grid(queries.count, threads), workspace, queries,
             source, rescorer, destination, keep_, room_, spill_);
}

// ---- Sources that several searches share

struct CandidateSource {
  Candidates candidates;

  // [query], or null: the bounds under which they were gathered. At least `keep` rows should be
  // under a finite one, so fewer mean that rounding has lost some.
  const float* bounds = nullptr;

  struct Row {
    const Candidate* items;
    uint32_t count;
    bool overflowed;
    bool bounded;

    __device__ bool incomplete(uint32_t keep) const {
      return overflowed || (bounded && count < keep);
    }

    template <class Visit>
    __device__ void each_minimum(uint32_t /*keep*/, Visit visit) const {
      if (count <= 32) return;  // so few are sorted sooner than they are bounded
      each_under(kLastKey, [&](uint32_t key, uint32_t) { visit(key); });
    }

    template <class Visit>
    __device__ void each_under(uint32_t limit, Visit visit) const {
#pragma unroll 2
      for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
        const Candidate item = items[i];
        if (item.key <= limit) visit(item.key, item.position);
      }
    }
  };

  __device__ Row row(uint32_t /*place*/, uint32_t query) const {
    const uint32_t count = candidates.counts[query];
    return {candidates.of(query), count, count > candidates.capacity,
            bounds != nullptr && bounds[query] < INFINITY};
  }
};

struct DenseSource {
  DenseKeys dense;

  struct Row {
    const uint32_t* keys;
    const uint32_t* minima;
    const uint32_t* entries;
    uint32_t groups;
    uint32_t group;
    uint32_t first_position;
    uint32_t least;  // of this thread's groups

    __device__ bool incomplete(uint32_t /*keep*/) const { return false; }

    template <class Visit>
    __device__ void each_minimum(uint32_t keep, Visit visit) const {
      if (4 * keep <= blockDim.x) {  // then the threads' own minima bound it well enough
        if (least != kNoKey) visit(least);
        return;
      }
#pragma unroll 4
      for (uint32_t g = threadIdx.x; g < groups; g += blockDim.x) {
        if (const uint32_t key = minima[g]; key != kNoKey) visit(key);
      }
    }

    template <class Visit>
    __device__ void each_under(uint32_t limit, Visit visit) const {
      if (least > limit) return;
      // Here and below, finding what passes first lets the loads be in flight together.
      constexpr int kInFlight = 8;
      for (uint32_t first = threadIdx.x; first < groups; first += kInFlight * blockDim.x) {
        uint32_t passing = 0;
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const uint32_t g = first + i * blockDim.x;
          passing |= uint32_t{(g < groups ? minima[g] : kNoKey) <= limit} << i;
        }
        for (; passing != 0; passing &= passing - 1) {
          each_in_group((first + (__ffs(passing) - 1) * blockDim.x) * group, limit, visit);
        }
      }
    }

    template <class Visit>
    __device__ void each_in_group(uint32_t start, uint32_t limit, Visit visit) const {
      const uint32_t position = entries != nullptr
                                    ? entries[start / kPageRows] * kPageRows + start % kPageRows
                                    : first_position + start;
      uint64_t hits = 0;
#pragma unroll 8
      for (uint32_t i = 0; i < group; i += 4) {
        const uint4 four = *reinterpret_cast<const uint4*>(keys + start + i);
        hits |= uint64_t{uint32_t{four.x <= limit} | uint32_t{four.y <= limit} << 1 |
                         uint32_t{four.z <= limit} << 2 | uint32_t{four.w <= limit} << 3}
                << i;
      }
      for (; hits != 0; hits &= hits - 1) {
        const int i = __ffsll(hits) - 1;
        visit(keys[start + i], position + i);
      }
    }
  };

  __device__ Row row(uint32_t place, uint32_t /*query*/) const {
    const size_t start = size_t{place} * dense.stride;
    const uint32_t length = dense.lengths != nullptr ? dense.lengths[place] : dense.length;
    Row row{dense.keys + start,
            dense.minima + size_t{place} * (dense.stride / dense.group),
            dense.entries != nullptr ? dense.entries + start / kPageRows : nullptr,
            length / dense.group,
            dense.group,
            dense.first_position,
            kNoKey};
#pragma unroll 8
    for (uint32_t g = threadIdx.x; g < row.groups; g += blockDim.x)
      row.least = min(row.least, row.minima[g]);
    return row;
  }
};

// For rows whose scores are final.
struct NoRescorer {
  static constexpr Scores kScores = Scores::exact;

  Pages pages;
  const uint32_t* gathered = nullptr;  // if set, candidates hold indexes into these positions

  __device__ int64_t id(uint32_t position) const {
    return pages.id(gathered != nullptr ? gathered[position] : position);
  }
  NoRescorer settled() const { return *this; }
};

// ---- Dense search
//
// A search that writes the key of every row it scans, and then selects from them. Nothing can
// overflow, so it serves any k and any ties. It takes as many queries at a time as its budget
// holds, and if that is not even one, it goes over a query's rows in rounds.

class DenseSearch {
 public:
  struct Size {
    int64_t queries;  // of the whole batch
    int64_t rows;     // the most that one query scans, in whole pages
    uint32_t keep;
    uint32_t group;      // see DenseKeys
    size_t budget;       // bytes of scratch to aim for
    size_t query_bytes;  // that the scan itself takes for each query at a time
  };

  DenseSearch(Arena& arena, const Size& size)
      : rows_(std::max<int64_t>(size.rows, kPageRows)),
        stride_(std::min<int64_t>(rows_, round_up(size.budget / DenseKeys::kRowBytes, kPageRows))),
        batch_(batch_for(size)),
        keys_{.keys = arena.take<uint32_t>(batch_ * stride_),
              .minima = arena.take<uint32_t>(batch_ * stride_ / size.group),
              .stride = static_cast<uint32_t>(stride_),
              .group = size.group},
        topk_(arena, batch_, size.keep) {
    if (stride_ < rows_) running_ = Candidates(arena, size.queries, 2 * size.keep);
  }

  size_t batch() const { return batch_; }
  size_t stride() const { return stride_; }

  // scan(queries, keys, first_row) scores those queries' rows from `first_row` on, as many as
  // `keys` holds, and returns `keys` with the lengths and positions filled in.
  template <class Scan, class Rescorer>
  void run(Workspace& workspace, const QuerySet& all, Scan scan, const Rescorer& rescorer,
           const Destination& destination) const {
    for (int start = 0; start < all.count; start += batch_) {
      const QuerySet queries = all.part(start, batch_);
      for (int64_t first_row = 0; first_row < rows_; first_row += stride_) {
        if (start > 0 || first_row > 0) workspace.checkpoint();
        workspace.begin(Stage::scan);
        const DenseSource source{scan(queries, keys_, static_cast<uint32_t>(first_row))};
        workspace.begin(Stage::select);
        const int64_t width = stride_ / keys_.group / tuning::kMinimaOfThread;
        if (stride_ == rows_) {
          topk_.run(workspace, queries, source, rescorer, destination, width);
          continue;
        }
        const Destination round{.kept = running_,
                                .append = first_row > 0,
                                .skipped = destination.skipped,
                                .retries = destination.retries};
        topk_.run(workspace, queries, source, rescorer, round, width);
        topk_.run(workspace, queries, CandidateSource{running_}, rescorer.settled(),
                  first_row + stride_ < rows_ ? Destination{.kept = running_} : destination);
      }
    }
  }

 private:
  size_t batch_for(const Size& size) const {
    constexpr int64_t kMostBlocksAlongY = 65535;
    const size_t each =
        stride_ * DenseKeys::kRowBytes + size.query_bytes + TopK::scratch_bytes(size.keep);
    return std::clamp<int64_t>(size.budget / each, 1, std::min(size.queries, kMostBlocksAlongY));
  }

  int64_t rows_;
  int64_t stride_;
  size_t batch_;
  DenseKeys keys_;
  TopK topk_;
  Candidates running_;
};

}  // namespace gpuann::cuda
