// The rows of one index on one GPU.
#pragma once

#include <memory>

#include "cuda/runtime/gpu.hpp"
#include "src/backend/backend.hpp"

namespace gpuann::cuda {

std::unique_ptr<Store> create_gpu_store(Gpu& gpu, std::shared_ptr<const Model> model,
                                        const StoreOptions& options);

}  // namespace gpuann::cuda
