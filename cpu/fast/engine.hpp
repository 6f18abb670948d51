// The fast path: threads, SIMD and OpenBLAS. Start at rounding.hpp for why it is exact.
#pragma once

#include <memory>

#include "cpu/common/engine.hpp"
#include "cpu/simd/kernels.hpp"

namespace gpuann::cpu {

std::unique_ptr<Engine> make_fast_engine(const Kernels& kernels, ThreadPool& threads);

}  // namespace gpuann::cpu
