// Arrays that must stay in registers, and so can only be indexed by constants.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace gpuann::cuda {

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
