// A bitonic sort of entries in shared memory, for counts in the thousands, where block_sort() is
// bound by its traffic. Each thread takes eight entries through three stages in registers.
#pragma once

#include <cstdint>

#include "cuda/kselect/kernels.hpp"
#include "cuda/kselect/tuning.hpp"

namespace gpuann::cuda::kselect {

constexpr int kSortBits = 3;
static_assert(kSortEach == 1 << kSortBits);

// Where the entry of a given rank lies. With this shuffle, neighbouring threads use different banks
// at every stride.
__device__ __forceinline__ uint32_t sorted_slot(uint32_t rank) { return rank ^ (rank >> 3 & 15); }

__device__ __forceinline__ void order(Entry& first, Entry& second, bool descending) {
  const bool swap = (second < first) != descending;
  const Entry kept = swap ? second : first;
  second = swap ? first : second;
  first = kept;
}

// Orders the pairs that lie kStride apart; descending(i) is the direction for entry i.
template <int kStride, class Descending>
__device__ __forceinline__ void sort_stage(Entry (&held)[kSortEach], Descending descending) {
#pragma unroll
  for (int i = 0; i < kSortEach; ++i) {
    if ((i & kStride) == 0) order(held[i], held[i + kStride], descending(i));
  }
}

// Leaves four ascending entries and then four descending ones.
__device__ __forceinline__ void make_bitonic(Entry (&held)[kSortEach]) {
  sort_stage<1>(held, [](int i) { return (i & 2) != 0; });
  sort_stage<2>(held, [](int i) { return (i & 4) != 0; });
  sort_stage<1>(held, [](int i) { return (i & 4) != 0; });
}

// Of the merge that makes runs of 2^level, does up to three stages, from stride 2^(stages - 1)
// down.
__device__ __forceinline__ void merge_stages(Entry* entries, int level, int stages) {
  const int shift = max(stages - kSortBits, 0);
  const uint32_t below = threadIdx.x & ((1U << shift) - 1);
  const uint32_t first = (threadIdx.x - below) * kSortEach + below;
  const auto descending = [down = (first >> level & 1) != 0](int) { return down; };

  // sorted_slot() distributes over XOR, so each further address costs one instruction.
  uint32_t offsets[kSortEach];  // in bytes
  offsets[0] = sorted_slot(first) * sizeof(Entry);
#pragma unroll
  for (int step = 1; step < kSortEach; step *= 2) {
    const uint32_t change = sorted_slot(step << shift) * sizeof(Entry);
#pragma unroll
    for (int i = 0; i < step; ++i) offsets[step + i] = offsets[i] ^ change;
  }
  const auto stored = [&](int i) -> Entry& {
    return *reinterpret_cast<Entry*>(reinterpret_cast<char*>(entries) + offsets[i]);
  };

  Entry held[kSortEach];
#pragma unroll
  for (int i = 0; i < kSortEach; ++i) held[i] = stored(i);
  if (level == kSortBits) make_bitonic(held);
  if (stages >= 3) sort_stage<4>(held, descending);
  if (stages >= 2) sort_stage<2>(held, descending);
  sort_stage<1>(held, descending);
#pragma unroll
  for (int i = 0; i < kSortEach; ++i) stored(i) = held[i];
}

// By the whole block, after a barrier; it ends with one. `count` is a power of two, from kSortEach
// to kSortEach for each thread. See sorted_slot() for the result.
__device__ __forceinline__ void sort_entries(Entry* entries, uint32_t count) {
  for (int level = kSortBits; 1U << level <= count; ++level) {
    for (int stages = level; stages > 0; stages -= kSortBits) {
      if (threadIdx.x * kSortEach < count) merge_stages(entries, level, stages);
      __syncthreads();
    }
  }
}

}  // namespace gpuann::cuda::kselect
