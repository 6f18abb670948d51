// Scores. A score is a float for which lower is better, and a key an unsigned integer of the same
// order. Every kernel that reports the exact score of two vectors sums it in the same order, so
// they all give the same bits: lane l takes words l, l + 32, ..., then warp_sum().
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "cuda/device/warp.cuh"
#include "src/backend/model.hpp"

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

// The score is the squared distance, or with INNER_PRODUCT minus the inner product.
template <bool INNER_PRODUCT>
__device__ __forceinline__ float add_component(float sum, float query, float row) {
  if constexpr (INNER_PRODUCT) return fmaf(-query, row, sum);
  return fmaf(query - row, query - row, sum);
}

// A vector is read in 32-bit words, of kPerWord components each.
struct FloatVector {
  using Word = float;
  static constexpr int kPerWord = 1;

  const Word* words;

  __device__ explicit FloatVector(const void* start) : words(static_cast<const Word*>(start)) {}
  __device__ float component(Word word, int /*part*/) const { return word; }
  __device__ float operator[](int i) const { return __ldg(words + i); }
};

// A stored vector of VectorType::f16.
struct HalfVector {
  using Word = __half2;
  static constexpr int kPerWord = 2;

  const Word* words;
  float scale;

  __device__ explicit HalfVector(const void* start)
      : words(static_cast<const Word*>(start) + 1),
        scale(__ldg(static_cast<const float*>(start))) {}
  __device__ float component(Word word, int part) const {
    return (part == 0 ? __low2float(word) : __high2float(word)) * scale;
  }
  __device__ float operator[](int i) const {
    return __half2float(reinterpret_cast<const __half*>(words)[i]) * scale;
  }
};

// A stored vector of VectorType::i8.
struct ByteVector {
  using Word = uint32_t;
  static constexpr int kPerWord = 4;

  const Word* words;
  float scale;

  __device__ explicit ByteVector(const void* start)
      : words(static_cast<const Word*>(start) + 1),
        scale(__ldg(static_cast<const float*>(start))) {}

  // A biased byte under the exponent of 2^23 is a float already, which saves a slow conversion.
  __device__ float component(Word word, int part) const {
    const uint32_t bits = __byte_perm(word ^ 0x80808080U, 0x4b000000U, 0x7440 + part);
    return __fmul_rn(__uint_as_float(bits) - (0x1p23F + 128), scale);
  }
  __device__ float operator[](int i) const {
    return __fmul_rn(reinterpret_cast<const int8_t*>(words)[i], scale);
  }
};

// Gives use(std::type_identity) of whichever of those three reads this type.
template <class Use>
auto with_vector(VectorType type, Use use) {
  if (type == VectorType::f16) return use(std::type_identity<HalfVector>{});
  if (type == VectorType::i8) return use(std::type_identity<ByteVector>{});
  return use(std::type_identity<FloatVector>{});
}

// By one warp; every lane gets the result.
template <class Vector>
__device__ __forceinline__ float exact_score(const float* query, Vector row, int dimension,
                                             bool inner_product) {
  float sum = 0;
#pragma unroll 8
  for (int at = lane_id(); at * Vector::kPerWord < dimension; at += 32) {
    const typename Vector::Word word = __ldg(row.words + at);
#pragma unroll
    for (int part = 0; part < Vector::kPerWord; ++part) {
      const int i = at * Vector::kPerWord + part;
      if (part > 0 && i >= dimension) continue;
      const float q = __ldg(query + i);
      const float x = row.component(word, part);
      sum = inner_product ? add_component<true>(sum, q, x) : add_component<false>(sum, q, x);
    }
  }
  return warp_sum(sum);
}

// The power of two that brings a positive, normal `magnitude` into [target, 2 * target), where
// `target` is a power of two. It stays finite for any magnitude.
__device__ __forceinline__ float scale_to(float magnitude, float target) {
  constexpr float kLeast = 0x1p-100F;
  return target / __uint_as_float(__float_as_uint(fmaxf(magnitude, kLeast)) & 0x7f800000U);
}

}  // namespace gpuann::cuda
