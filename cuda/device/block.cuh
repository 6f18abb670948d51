// Order statistics by a whole block of any number of warps. Every thread takes part, every thread
// gets the result, and each function ends with a barrier.
//
// block_bound() is bucket selection: a histogram over the range of the keys finds the bin that
// holds the k-th, and the range narrows to that bin (Alabi et al., "Fast k-selection algorithms for
// graphics processing units", 2012). block_sort() is the bitonic network (Batcher, "Sorting
// networks and their applications", 1968). CUB has no block selection, and its block sorts fix the
// threads and the items at compile time, where here both follow k.
#pragma once

#include <cstdint>
#include <cub/warp/warp_scan.cuh>

#include "cuda/device/warp.cuh"

namespace gpuann::cuda {

template <class Key>
struct Bound {
  Key key;
  uint32_t count;  // of the keys that are no larger
};

namespace detail {

constexpr int kBinBits = 8;
constexpr int kBins = 1 << kBinBits;

__device__ __forceinline__ int bit_width(uint32_t x) { return 32 - __clz(x); }
__device__ __forceinline__ int bit_width(unsigned long long x) { return 64 - __clzll(x); }

struct Bin {
  uint32_t number;
  uint32_t before;  // keys in lower bins
  uint32_t size;
};

struct alignas(16) BoundMemory {
  uint32_t histogram[kBins];
  unsigned long long lows[32];  // of each warp
  unsigned long long highs[32];
  uint32_t counts[32];
  Bin bin;
};

// Not a template, so that a kernel has one however many bounds it finds.
__device__ inline BoundMemory& bound_memory() {
  __shared__ BoundMemory memory;
  return memory;
}

// By one warp: the bin that holds the k-th key. It leaves the histogram zero.
__device__ __forceinline__ void find_bin(uint32_t* histogram, uint32_t k, Bin& found) {
  constexpr int kEach = kBins / 32;
  uint32_t sizes[kEach];
  uint32_t mine = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    mine += sizes[i] = histogram[lane_id() * kEach + i];
    histogram[lane_id() * kEach + i] = 0;
  }
  cub::WarpScan<uint32_t>::TempStorage unused;  // a whole warp scans by shuffles
  uint32_t before = 0;
  cub::WarpScan<uint32_t>(unused).ExclusiveSum(mine, before);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (before < k && k <= before + sizes[i])
      found = {lane_id() * kEach + i + 0U, before, sizes[i]};
    before += sizes[i];
  }
}

}  // namespace detail

// Finds a key that k to `most` of the keys do not exceed. Where ties leave no such key, it is the
// k-th itself and the count is higher; where there are fewer than k, it is the largest and the
// count is lower. each_key(visit) calls visit(key) for this thread's share of them, and is run a
// few times: each round narrows their range to one of 256 bins. Key is uint32_t or unsigned long
// long, and 1 <= k <= most.
template <class Key, class EachKey>
__device__ Bound<Key> block_bound(EachKey each_key, uint32_t k, uint32_t most) {
  using namespace detail;
  BoundMemory& memory = bound_memory();
  uint32_t* const histogram = memory.histogram;
  Key* const lows = reinterpret_cast<Key*>(memory.lows);
  Key* const highs = reinterpret_cast<Key*>(memory.highs);
  uint32_t* const counts = memory.counts;
  Bin& bin = memory.bin;

  Key low = ~Key{0};
  Key high = 0;
  uint32_t count = 0;
  each_key([&](Key key) { low = min(low, key), high = max(high, key), ++count; });
  low = warp_min(low), high = warp_max(high), count = warp_sum(count);
  if (lane_id() == 0) lows[warp_id()] = low, highs[warp_id()] = high, counts[warp_id()] = count;
  for (int i = threadIdx.x; i < kBins; i += blockDim.x) histogram[i] = 0;
  __syncthreads();
  const bool is_warp = lane_id() < warp_count();
  low = warp_min(is_warp ? lows[lane_id()] : ~Key{0});
  high = warp_max(is_warp ? highs[lane_id()] : Key{0});
  count = warp_sum(is_warp ? counts[lane_id()] : 0U);

  uint32_t below = 0;  // keys under `low`
  while (count > most && low < high) {
    const int shift = max(bit_width(high - low) - kBinBits, 0);
    each_key([&](Key key) {
      if (key - low <= high - low) atomicAdd(&histogram[(key - low) >> shift], 1U);
    });
    __syncthreads();
    if (warp_id() == 0) find_bin(histogram, k - below, bin);
    __syncthreads();
    low += Key{bin.number} << shift;
    high = low + min(high - low, (Key{1} << shift) - 1);
    below += bin.before;
    count = below + bin.size;
  }
  __syncthreads();
  return {high, count};
}

// Sorts items in shared or global memory, which a barrier must already have made visible. This form
// of the bitonic network only ever moves the lesser item down, so any count works without padding.
template <class Item, class Less>
__device__ void block_sort(Item* items, uint32_t count, Less less) {
  for (uint32_t half = 1; half < count; half *= 2) {
    for (uint32_t stride = half; stride > 0; stride /= 2) {
      const uint32_t flip = stride == half ? 2 * half - 1 : stride;
      for (uint32_t pair = threadIdx.x;; pair += blockDim.x) {
        const uint32_t low = 2 * pair - (pair & (stride - 1));
        const uint32_t high = low ^ flip;
        if (low >= count) break;
        if (high >= count) continue;
        const Item first = items[low];
        const Item second = items[high];
        if (less(second, first)) items[low] = second, items[high] = first;
      }
      __syncthreads();
    }
  }
}

// The same for items of which no two are equal. If they are few, counting the lesser ones for each
// takes far fewer instructions and barriers.
template <class Item, class Less>
__device__ void block_sort_distinct(Item* items, uint32_t count, Less less) {
  constexpr uint32_t kMostCounted = 256;
  if (count > min(2 * blockDim.x, kMostCounted)) return block_sort(items, count, less);
  const uint32_t first = 2 * threadIdx.x;
  Item mine[2];
  uint32_t ranks[2] = {};
  if (first < count) {
    mine[0] = items[first];
    mine[1] = items[min(first + 1, count - 1)];
#pragma unroll 4
    for (uint32_t i = 0; i < count; ++i) {
      const Item other = items[i];
      if (less(other, mine[0])) ++ranks[0];
      if (less(other, mine[1])) ++ranks[1];
    }
  }
  __syncthreads();
  if (first < count) items[ranks[0]] = mine[0], items[ranks[1]] = mine[1];
  __syncthreads();
}

}  // namespace gpuann::cuda
