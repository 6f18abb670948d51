#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/upload.hpp"

namespace gpuann::cuda {
namespace {

__global__ void copy_units(uint4* to, const uint4* from, size_t count) {
  pdl_wait();
  const size_t unit = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (unit < count) to[unit] = __ldcv(from + unit);
}

}  // namespace

void Upload::copy(const Workspace& workspace, void* to, const void* from, size_t bytes) {
  static_assert(kAlignment == sizeof(uint4));
  launch_pdl(copy_units, thread_each(bytes / kAlignment), workspace, static_cast<uint4*>(to),
             static_cast<const uint4*>(from), bytes / kAlignment);
}

}  // namespace gpuann::cuda
