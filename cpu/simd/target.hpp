// Compiles the functions between two marks for an instruction set. Every header that other files
// use too must be included before the first mark: the linker keeps one copy of an inline function,
// and that must not be one that only some processors can run.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#include "cpu/simd/kernels.hpp"
#include "src/base/half.hpp"

#define GPUANN_PRAGMA(words) _Pragma(#words)

#ifdef __clang__
#define GPUANN_BEGIN_TARGET(features) \
  GPUANN_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define GPUANN_END_TARGET GPUANN_PRAGMA(clang attribute pop)
#else
#define GPUANN_BEGIN_TARGET(features) \
  GPUANN_PRAGMA(GCC push_options) GPUANN_PRAGMA(GCC target(features))
#define GPUANN_END_TARGET GPUANN_PRAGMA(GCC pop_options)
#endif

// For short loops over arrays that must stay in registers.
#define GPUANN_UNROLL GPUANN_PRAGMA(GCC unroll 16)
