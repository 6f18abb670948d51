// The kernels that compare scores with each other and with limits.
#pragma once

#include "cpu/simd/lanes.hpp"

namespace gpuann::cpu {

template <class Isa>
struct LimitKernels {
  using V = Lanes<Isa>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int32_t kLanes = V::kCount;

  static Extent extent(const float* values, int32_t count) {
    Floats least = V::splat(std::numeric_limits<float>::infinity());
    Floats most = -least;
    int32_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      least = V::lesser(least, V::load(values + i));
      most = V::greater(most, V::load(values + i));
    }
    Extent found{V::template fold<float>(least, [](auto a, auto b) { return V::lesser(a, b); }),
                 V::template fold<float>(most, [](auto a, auto b) { return V::greater(a, b); })};
    for (; i < count; ++i)
      found = {V::lesser(found.least, values[i]), V::greater(found.most, values[i])};
    return found;
  }

  static void keep_least(const float* values, int32_t count, float* least) {
    for (int32_t i = 0; i < count; i += kLanes) {
      V::store(least + i, V::lesser(V::load(least + i), V::load(values + i)));
    }
  }

  static void mask_columns(const float* scores, int32_t columns, const float* limits,
                           uint32_t* masks) {
    for (int32_t column = 0; column < columns; column += kLanes) {
      const Floats limit = V::load(limits + column);
      Ints above{};
      GPUANN_UNROLL
      for (int32_t row = 0; row < kMaskRows; ++row) {
        const auto bit = static_cast<int32_t>(1U << row);
        above = V::load(scores + row * columns + column) > limit ? above | bit : above;
      }
      V::store(masks + column, ~above);
    }
  }

  static uint32_t mask_values(const float* values, float sign, float limit) {
    uint32_t mask = 0;
    GPUANN_UNROLL
    for (int32_t i = 0; i < kMaskRows; i += kLanes) {
      mask |= Isa::not_above(V::load(values + i) * sign, V::splat(limit)) << i;
    }
    return mask;
  }
};

}  // namespace gpuann::cpu
