// The shape of a launch.
#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

#include "src/base/integers.hpp"

namespace gpuann::cuda {

struct Grid {
  dim3 blocks;
  int threads;
  size_t shared_bytes = 0;
};

// A grid with one thread, or one warp, for each of `count` items.
inline Grid thread_each(int64_t count) {
  return {static_cast<unsigned>(ceil_div(count, 256)), 256};
}
inline Grid warp_each(int64_t count) { return thread_each(32 * count); }

}  // namespace gpuann::cuda
