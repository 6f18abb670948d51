// Floats as unsigned keys of the same order. A score is a float for which lower is better.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace gpuann::cuda {

constexpr uint32_t kNoKey = 0xffffffffU;    // marks a slot with nothing in it
constexpr uint32_t kLastKey = 0xff800000U;  // of +infinity

// Adding zero turns -0 into 0, so that the two tie, and any NaN into the one whose key is kNoKey.
__device__ __forceinline__ uint32_t to_key(float score) {
  const uint32_t bits = __float_as_uint(score + 0.0F);
  return bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 0x80000000U);
}

__device__ __forceinline__ float from_key(uint32_t key) {
  return __uint_as_float(key ^
                         (static_cast<uint32_t>(static_cast<int32_t>(~key) >> 31) | 0x80000000U));
}

}  // namespace gpuann::cuda
