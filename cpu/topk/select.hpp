// k-selection: finding the best of many floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/kernels.hpp"

namespace gpuann::cpu {

// Fills `positions` with the columns of the row's best elements, best first. It takes one pass, and
// no memory but the output.
void select_best(const Kernels& kernels, std::span<const float> row, bool largest,
                 std::span<int64_t> positions);

// The value that would be at `rank` if they were sorted. It overwrites them. None may be NaN.
float value_at_rank(std::span<float> values, size_t rank);

}  // namespace gpuann::cpu
