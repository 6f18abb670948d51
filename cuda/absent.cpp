// Takes the place of the CUDA back end in a build without nvcc.
#include "src/backend/devices.hpp"

namespace gpuann {

gpuann_gpu_info describe_gpu(int32_t /*gpu*/) {
  fail(GPUANN_UNAVAILABLE, "this library was built without CUDA");
}

std::unique_ptr<Device> open_cuda_device(int32_t gpu, ThreadPool& /*threads*/,
                                         const DeviceLimits& /*limits*/) {
  describe_gpu(gpu);
  return nullptr;
}

}  // namespace gpuann
