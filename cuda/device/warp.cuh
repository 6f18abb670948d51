// Thread numbers, and reductions in which all 32 lanes take part and all get the result. CUB's give
// it to one lane only, and leave the order of a float sum open.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace gpuann::cuda {

constexpr unsigned kAllLanes = 0xffffffffU;

__device__ __forceinline__ int lane_id() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp_id() { return threadIdx.x / 32; }
__device__ __forceinline__ int warp_count() { return blockDim.x / 32; }

// A value on which a warp's threads agree. Telling the compiler so lets it keep the value, and the
// loops that depend on it, out of each thread's registers.
template <class T>
__device__ __forceinline__ T uniform(T value) {
  return __shfl_sync(kAllLanes, value, 0);
}

// A value that the compiler must keep in a register, where it would rather work it out again in
// each iteration of a loop.
__device__ __forceinline__ uint32_t in_register(uint32_t value) {
  return __shfl_sync(kAllLanes, value, lane_id());
}

// The item of this thread or warp, in a grid from thread_each() or warp_each().
__device__ __forceinline__ int64_t thread_item() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ int64_t warp_item() { return thread_item() / 32; }

// Over each run of LANES lanes.
template <int LANES = 32, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

template <class T>
__device__ __forceinline__ T warp_min(T value) {
  return warp_reduce(value, [](T a, T b) { return b < a ? b : a; });
}

template <class T>
__device__ __forceinline__ T warp_max(T value) {
  return warp_reduce(value, [](T a, T b) { return a < b ? b : a; });
}

__device__ __forceinline__ uint32_t warp_sum(uint32_t x) { return __reduce_add_sync(kAllLanes, x); }
__device__ __forceinline__ uint32_t warp_min(uint32_t x) { return __reduce_min_sync(kAllLanes, x); }
__device__ __forceinline__ uint32_t warp_max(uint32_t x) { return __reduce_max_sync(kAllLanes, x); }

// Sums each of N values over the warp, pairing lanes as warp_sum() does, but with half of
// the values going each way at every step. Lane l gets sum number l * N / 32. Lanes that are less
// than NEAREST apart are not summed together.
template <int NEAREST = 1, int N>
__device__ __forceinline__ float warp_sum_each(float (&values)[N]) {
#pragma unroll
  for (int distance = 16; distance >= NEAREST; distance /= 2) {
    const int half = N * distance / 32;
    const bool upper = (lane_id() & distance) != 0;
    if (half == 0) values[0] += __shfl_xor_sync(kAllLanes, values[0], distance);
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      if (i >= half) break;
      const float sent = upper ? values[i] : values[i + half];
      const float kept = upper ? values[i + half] : values[i];
      values[i] = kept + __shfl_xor_sync(kAllLanes, sent, distance);
    }
  }
  return values[0];
}

// Copies whole, aligned words.
__device__ __forceinline__ void warp_copy(void* to, const void* from, int bytes) {
#pragma unroll 4
  for (int i = lane_id(); i < bytes / 4; i += 32) {
    static_cast<uint32_t*>(to)[i] = static_cast<const uint32_t*>(from)[i];
  }
}

// How many of `lanes` are below this one.
__device__ __forceinline__ int rank_among(unsigned lanes) {
  return __popc(lanes & ((1U << lane_id()) - 1));
}

// ---- Arrays in registers
//
// Arrays that must stay in registers, and so can only be indexed by constants.

// values[i] for an i known only at run time, by a tree of selects.
template <int N>
__device__ __forceinline__ float pick(const float* values, int i) {
  if constexpr (N == 1) {
    return values[0];
  } else {
    constexpr int kHalf = N > 16 ? 16 : N > 8 ? 8 : N / 2;
    const float low = pick<kHalf>(values, i);
    const float high = pick<N - kHalf>(values + kHalf, i);
    return (i & kHalf) != 0 ? high : low;
  }
}

// Bit i is the sign of values[i]. Two chains, since each shift waits for the last.
template <int N>
__device__ __forceinline__ uint32_t sign_bits(const float* values) {
  static_assert(N <= 32);
  uint32_t low = 0;
  uint32_t high = 0;
#pragma unroll
  for (int i = N / 2 - 1; i >= 0; --i) {
    low = __funnelshift_l(__float_as_uint(values[i]), low, 1);
    high = __funnelshift_l(__float_as_uint(values[N / 2 + i]), high, 1);
  }
  return low + (high << N / 2);
}

}  // namespace gpuann::cuda
