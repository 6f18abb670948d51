// k-selection: finding the best of many floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/runtime/memory.hpp"
#include "cpu/simd/kernels.hpp"

namespace gpuann::cpu {

// Fills `positions` with the columns of the row's best elements, best first. It takes one pass, and
// no memory but the output.
void select_best(const Kernels& kernels, std::span<const float> row, bool largest,
                 std::span<int64_t> positions);

// The value that would be at `rank` if they were sorted. It overwrites them. None may be NaN.
float value_at_rank(std::span<float> values, size_t rank);

// A value that `count` of the values do not exceed, and not many more; infinity if they are fewer.
// They are a multiple of kMostLanes, and none is NaN.
float bound_of_least(const Kernels& kernels, std::span<const float> values, int64_t count,
                     Uncleared<float>& spare);

}  // namespace gpuann::cpu
