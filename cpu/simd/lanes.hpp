// What all the kernels build on. They are written in the compiler's vector types, for an `Isa`
// that gives:
//   Floats, Ints, Doubles  vectors of one size
//   kRows                  rows whose sums with a full strip fit in the registers
//   widen(floats)          loads Doubles from floats
//   from_halves(bytes)     loads Floats from halves
//   from_bytes(bytes)      loads Ints from signed bytes
//   not_above(a, b)        a bit for each lane in which a > b is false
// Each Isa is local to its file, so that no two instruction sets share a compiled function.
#pragma once

#include "cpu/simd/target.hpp"

namespace gpuann::cpu {

constexpr int32_t kChains = 4;  // independent sums, to hide the latency of each

template <class Isa>
struct Lanes {
  using Floats = typename Isa::Floats;
  static constexpr int32_t kCount = sizeof(Floats) / sizeof(float);

  template <class Vector = Floats>
  static Vector load(const void* from) {
    Vector vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
  }

  template <class Vector>
  static void store(void* to, Vector vector) {
    std::memcpy(to, &vector, sizeof vector);
  }

  static Floats splat(float value) { return value - Floats{}; }

  static float magnitude(float value) { return __builtin_fabsf(value); }
  static Floats magnitude(Floats values) {
    return reinterpret_cast<Floats>(reinterpret_cast<typename Isa::Ints>(values) &
                                    std::numeric_limits<int32_t>::max());
  }

  // Combines the lanes: first the vector's 16-byte parts, and then the lanes of one.
  template <class Number, class Vector, class Combine>
  static Number fold(Vector vector, Combine combine) {
    using Part [[gnu::vector_size(16)]] = Number;
    constexpr int32_t kParts = kCount / 4;
    Part parts[kParts];
    std::memcpy(parts, &vector, sizeof vector);
    GPUANN_UNROLL
    for (int32_t i = 1; i < kParts; ++i) parts[0] = combine(parts[0], parts[i]);
    const Number pair = combine(parts[0][0], parts[0][1]);
    if constexpr (sizeof(Number) == sizeof(double))
      return pair;
    else
      return combine(pair, combine(parts[0][2], parts[0][3]));
  }

  template <class Number, class Vector>
  static Number sum_lanes(Vector vector) {
    return fold<Number>(vector, [](auto a, auto b) { return a + b; });
  }

  // These give `a` if `b` is NaN.
  template <class Number>
  static Number lesser(Number a, Number b) {
    return b < a ? b : a;
  }
  template <class Number>
  static Number greater(Number a, Number b) {
    return b > a ? b : a;
  }

  // Into the second-level cache.
  static void prefetch(const void* from, uintptr_t bytes_ahead) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + bytes_ahead), 0, 2);
  }

  // One component's part of a squared distance, or of a negated product.
  template <bool InnerProduct, class Number>
  static Number add_term(Number sum, Number query, Number row) {
    return InnerProduct ? sum - query * row : sum + (query - row) * (query - row);
  }
};

}  // namespace gpuann::cpu
