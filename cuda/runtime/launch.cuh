// The one place where kernels are launched.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "cuda/runtime/grid.hpp"
#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// An empty grid is skipped.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, const Workspace& workspace,
            const Arguments&... arguments) {
  constexpr size_t kSharedWithoutAsking = 40 << 10;  // of 48 KiB; the rest is for static arrays
  if (grid.blocks.x == 0 || grid.blocks.y == 0) return;
  if (grid.shared_bytes > kSharedWithoutAsking) {
    workspace.gpu().allow_all_shared(reinterpret_cast<const void*>(kernel));
  }
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, workspace.stream()>>>(arguments...);
  check(cudaGetLastError());
}

}  // namespace gpuann::cuda
