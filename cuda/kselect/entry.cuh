// Entries order scores as gpuann_select() does, ties and NaN included, and lose no bit of them. A
// score is an element, with its sign flipped if the largest are wanted.
//
//   a number   32 bits: to_key() - kFirstKey    31 bits: column    1 bit: sign, to restore -0
//   NaN         9 bits: ones                    31 bits: column   24 bits: payload and sign
//
// The entries of a row are distinct, so all that follows is free of ties.
#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/device/keys.cuh"
#include "cuda/kselect/kernels.hpp"

namespace gpuann::cuda::kselect {

constexpr uint32_t kSignBit = 0x80000000U;
constexpr uint32_t kFirstKey = ~kLastKey;                       // of -infinity
constexpr Entry kFirstNan = Entry{0x1ff} << 55;                 // column 0, no payload
constexpr Entry kPadding = ~Entry{0};                           // no column is 2^31 - 1
constexpr Entry kNoBound = kPadding - 1;                        // admits all but padding
constexpr Entry kInfinite = Entry{kLastKey - kFirstKey} << 32;  // +infinity in column 0

// Turns an element into its score, and back.
__device__ __forceinline__ float oriented(float value, bool largest) {
  return __uint_as_float(__float_as_uint(value) ^ (largest ? kSignBit : 0));
}

__device__ __forceinline__ Entry to_entry(float score, uint32_t column) {
  const uint32_t bits = __float_as_uint(score);
  if (isnan(score)) return kFirstNan | Entry{column} << 24 | ((bits << 1 | bits >> 31) & 0xffffff);
  return Entry{to_key(score) - kFirstKey} << 32 | (column << 1 | bits >> 31);
}

__device__ __forceinline__ uint32_t key_of_number(Entry entry) {
  return static_cast<uint32_t>(entry >> 32) + kFirstKey;
}

__device__ __forceinline__ uint32_t column_of(Entry entry) {
  return static_cast<uint32_t>(entry >> (entry >= kFirstNan ? 24 : 1)) & ~kSignBit;
}

__device__ __forceinline__ float score_of(Entry entry) {
  constexpr uint32_t kNanExponent = 0x7f800000U;
  const auto low = static_cast<uint32_t>(entry);
  const uint32_t bits = entry >= kFirstNan ? kNanExponent | (low & 0xffffff) >> 1
                                           : __float_as_uint(from_key(key_of_number(entry)));
  return __uint_as_float(bits | low << 31);
}

// No higher score, in `column` or a later one, has an entry within the bound. NaN rules nothing
// out.
__device__ __forceinline__ float highest_score(Entry bound, uint32_t column) {
  constexpr uint32_t kMinusZeroKey = 0x7fffffffU;  // as a float, it would not rule out 0
  if (bound >= kInfinite) return NAN;
  const uint32_t key = key_of_number(bound) - (column_of(bound) < column ? 1 : 0);
  return from_key(key == kMinusZeroKey ? key - 1 : key);
}

}  // namespace gpuann::cuda::kselect
