// k-selection in one pass over a row, with no memory but the output.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/simd/kernels.hpp"

namespace gpuann::cpu {

// As Engine::select().
void select_best(const Kernels& kernels, std::span<const float> row, bool largest,
                 std::span<int64_t> positions);

}  // namespace gpuann::cpu
