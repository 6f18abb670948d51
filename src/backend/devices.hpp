// The doors to the back ends. A `scratch_bytes` of 0 asks for the default.
#pragma once

#include <cstdint>
#include <memory>

#include "gpuann.h"
#include "src/backend/backend.hpp"

namespace gpuann {

class ThreadPool;

std::unique_ptr<Device> open_reference_device(uint64_t scratch_bytes);

// `threads` must outlive the device.
std::unique_ptr<Device> open_cpu_device(ThreadPool& threads, uint64_t scratch_bytes);

// Both throw GPUANN_UNAVAILABLE, with the reason, if the GPU cannot be used.
std::unique_ptr<Device> open_cuda_device(int32_t gpu, uint64_t scratch_bytes);
gpuann_gpu_info describe_gpu(int32_t gpu);

}  // namespace gpuann
