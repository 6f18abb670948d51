// A plain matrix product in fp32: by cuBLAS, unless it is small or cuBLAS cannot be had.
#pragma once

#include <cstddef>

#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// Queues the work. `scratch` has Blas::kScratchBytes.
void multiply(const Workspace& workspace, const Product& product, std::byte* scratch);

}  // namespace gpuann::cuda
