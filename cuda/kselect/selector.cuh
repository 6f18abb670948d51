// Selection from one part of a row, by one block, in one read.
//
// Entries within a bound become candidates in shared memory. After a sample of the part, and
// whenever the candidates fill their room, radix selection among them tightens the bound and drops
// the rest. The bound is a guess: having seen a tenth of the part, it keeps little more than a
// tenth of k. On most data the first guess lasts to the end. If it leaves fewer than k, as on a
// sorted row, the part is read again with bounds that always keep k. So no input costs more than
// two reads and a few tightenings for each tile.
#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/device/block.cuh"
#include "cuda/device/ptx.cuh"
#include "cuda/device/registers.cuh"
#include "cuda/kselect/entry.cuh"
#include "cuda/kselect/part.cuh"
#include "cuda/kselect/sort.cuh"
#include "cuda/kselect/tuning.hpp"

namespace gpuann::cuda::kselect {

// Every thread of the block takes part in every call. The block has dynamic shared memory for
// tile_size() entries.
class Selector {
 public:
  // `claimed` is in shared memory. It counts the slots asked for, which may exceed the room.
  __device__ Selector(const Part& part, const Wanted& wanted, uint32_t& claimed)
      : part_(part), wanted_(wanted), claimed_(claimed) {}

  __device__ __forceinline__ void select() {
    for (bool guess = true;; guess = false) {
      collect(guess);
      if (kept_ >= wanted_.k || bound_ == kNoBound) break;
    }
#pragma unroll 1
    for (uint32_t i = kept_ + threadIdx.x; i < sort_count(); i += blockDim.x) {
      candidates()[i] = kPadding;
    }
    __syncthreads();
    sort_entries(candidates(), sort_count());
  }

  // After select(), for a rank below k.
  __device__ static Entry ranked(uint32_t rank) { return candidates()[sorted_slot(rank)]; }

 private:
  static constexpr uint32_t kWholeTile = (1U << kTileEach) - 1;

  // How far the reading has come: to the values of the tile at `start` whose bits are set.
  struct Cursor {
    uint32_t start;
    uint32_t unread;
  };

  struct Round {
    Entry entries[kRoundEach];
  };

  __device__ static Entry* candidates() { return dynamic_shared<Entry>(); }

  // This thread's share of the candidates from `start` on, padded past `count`.
  __device__ __forceinline__ static Round read_round(uint32_t start, uint32_t count) {
    Round round;
#pragma unroll
    for (int i = 0; i < kRoundEach; ++i) {
      const uint32_t slot = start + i * blockDim.x + threadIdx.x;
      round.entries[i] = slot < count ? candidates()[slot] : kPadding;
    }
    return round;
  }

  __device__ uint32_t sort_count() const {
    return max(1U << (32 - __clz(wanted_.k - 1)), uint32_t{kSortEach});
  }

  // Reads the whole part, and leaves at most sort_count() candidates.
  __device__ __forceinline__ void collect(bool guess) {
    bound_ = kNoBound;
    take_sample();
    Cursor cursor{part_.body_begin(), kWholeTile};
    for (uint32_t seen = part_.sample_size();; seen = cursor.start + tile_size()) {
      const bool last = cursor.start >= part_.body_end();
      const Tile ahead = load(cursor.start);  // it arrives during the tightening
      const uint32_t least = guess && !last ? likely_share(seen) : wanted_.k;
      tighten(least, last ? sort_count() : least + least / 4 + 4);
      if (last) return;
      cursor = read_tiles(cursor, ahead);
    }
  }

  // How many of the best k lie in the first `seen` elements, at most, if they are independent.
  __device__ uint32_t likely_share(uint32_t seen) const {
    const float mean = __fdividef(seen, part_.size()) * wanted_.k;
    const float most = mean + kGuessDeviations * mean * rsqrtf(mean) + kGuessSpare;
    return min(static_cast<uint32_t>(most), wanted_.k);
  }

  __device__ __forceinline__ Tile load(uint32_t start) const {
    return part_.load(start, oriented(INFINITY, wanted_.largest));
  }

  __device__ __forceinline__ void take_sample() {
    const uint32_t size = part_.sample_size();
#pragma unroll 1
    for (uint32_t first = threadIdx.x; first < size; first += kRoundEach * blockDim.x) {
      float values[kRoundEach];
#pragma unroll
      for (int i = 0; i < kRoundEach; ++i) {
        values[i] = part_.at(part_.sampled(min(first + i * blockDim.x, size - 1)));
      }
#pragma unroll
      for (int i = 0; i < kRoundEach; ++i) {
        const uint32_t slot = first + i * blockDim.x;  // those past `size` are not counted
        const float score = oriented(values[i], wanted_.largest);
        const Entry entry = to_entry(score, part_.column(part_.sampled(slot)));
        candidates()[slot] = entry >= wanted_.lowest ? entry : kPadding;
      }
    }
    if (threadIdx.x == 0) claimed_ = size;
    __syncthreads();
  }

  // Goes on to the end of the part, or until there is no room. `ahead` is the cursor's tile.
  __device__ __forceinline__ Cursor read_tiles(Cursor cursor, Tile ahead) {
    do {
      Tile scores;
#pragma unroll
      for (int i = 0; i < kTileEach; ++i) {
        scores.values[i] = oriented(ahead.values[i], wanted_.largest);
      }
      const uint32_t next = cursor.start + tile_size();
      ahead = load(next);
      cursor.unread = add(scores, cursor.start, cursor.unread & promising(scores, cursor.start));
      if (__syncthreads_or(cursor.unread)) break;
      cursor = {next, kWholeTile};
    } while (cursor.start < part_.body_end());
    return cursor;
  }

  // A bit for each score that may be within the bound. This is all that most elements cost.
  __device__ __forceinline__ uint32_t promising(const Tile& scores, uint32_t start) const {
    const float highest = highest_score(bound_, part_.column(start));
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < kTileEach; ++i) {
      if (!(scores.values[i] > highest)) bits |= 1U << i;
    }
    return bits;
  }

  // Makes candidates of those scores in `bits` that are within the bound. Returns the bits that it
  // did not reach for lack of room.
  __device__ __forceinline__ uint32_t add(const Tile& scores, uint32_t start, uint32_t bits) {
    while (bits != 0) {
      const uint32_t i = 31 - __clz(bits);
      const uint32_t element = Tile::element(start, i);
      const Entry entry = to_entry(pick<kTileEach>(scores.values, i), part_.column(element));
      if (element < part_.body_end() && entry >= wanted_.lowest && entry <= bound_) {
        const uint32_t slot = atomicAdd(&claimed_, 1U);
        if (slot >= tile_size()) break;
        candidates()[slot] = entry;
      }
      bits ^= 1U << i;
    }
    return bits;
  }

  // Lowers the bound until `least` to `most` candidates are within it, if there are so many, and
  // drops the others. It follows a barrier and ends with one.
  __device__ __forceinline__ void tighten(uint32_t least, uint32_t most) {
    const uint32_t count = min(claimed_, tile_size());
    const auto each_candidate = [count](auto visit) {
#pragma unroll 1
      for (uint32_t start = 0; start < count; start += kRoundEach * blockDim.x) {
        const Round round = read_round(start, count);
#pragma unroll
        for (const Entry entry : round.entries) {
          if (entry != kPadding) visit(entry);
        }
      }
    };
    const Bound<Entry> found = block_bound<Entry>(each_candidate, least, most);
    if (found.count >= least) bound_ = found.key;
    kept_ = found.count;
    compact(count);
  }

  // In place: a round writes no more entries than have been read, so it touches no later round's.
  __device__ __forceinline__ void compact(uint32_t count) {
    if (threadIdx.x == 0) claimed_ = 0;
#pragma unroll 1
    for (uint32_t start = 0; start < count; start += kRoundEach * blockDim.x) {
      const Round round = read_round(start, count);
      uint32_t within = 0;
#pragma unroll
      for (const Entry entry : round.entries) within += entry <= bound_ ? 1 : 0;
      __syncthreads();
      if (within == 0) continue;
      Entry* to = candidates() + atomicAdd(&claimed_, within);
#pragma unroll
      for (const Entry entry : round.entries) {
        if (entry <= bound_) *to++ = entry;
      }
    }
    __syncthreads();
  }

  Part part_;
  Wanted wanted_;
  uint32_t& claimed_;
  Entry bound_ = kNoBound;  // the candidates are all the entries read that are no larger
  uint32_t kept_ = 0;       // candidates after the last tightening
};

}  // namespace gpuann::cuda::kselect
