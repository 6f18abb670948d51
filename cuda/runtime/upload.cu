#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/upload.hpp"

namespace gpuann::cuda {
namespace {

__global__ void copy_units(uint4* to, const uint4* from, size_t count) {
  pdl_wait();
  const size_t unit = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (unit < count) to[unit] = __ldcv(from + unit);
}

// A block for each element, and a thread for each of its bytes.
__global__ void write_patches(std::byte* to, const __grid_constant__ Patches patches) {
  to[patches.numbers[blockIdx.x] * blockDim.x + threadIdx.x] =
      patches.bytes[blockIdx.x][threadIdx.x];
}

}  // namespace

void Upload::copy(const Workspace& workspace, void* to, const void* from, size_t bytes) {
  static_assert(kAlignment == sizeof(uint4));
  launch_pdl(copy_units, thread_each(bytes / kAlignment), workspace, static_cast<uint4*>(to),
             static_cast<const uint4*>(from), bytes / kAlignment);
}

void patch(const Workspace& workspace, void* to, const void* from, size_t element_bytes,
           std::span<const size_t> numbers) {
  if (numbers.empty()) return;
  Patches patches{};
  for (size_t i = 0; i < numbers.size(); ++i) {
    patches.numbers[i] = numbers[i];
    std::memcpy(&patches.bytes[i], static_cast<const std::byte*>(from) + numbers[i] * element_bytes,
                element_bytes);
  }
  launch(write_patches, {static_cast<unsigned>(numbers.size()), static_cast<int>(element_bytes)},
         workspace, static_cast<std::byte*>(to), patches);
}

void load_patch_kernel() { kernel_attributes(reinterpret_cast<const void*>(write_patches)); }

}  // namespace gpuann::cuda
