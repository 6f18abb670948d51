#include "cuda/runtime/memory.hpp"

#include <algorithm>

#include "cuda/runtime/driver.hpp"
#include "src/base/error.hpp"
#include "src/base/integers.hpp"

namespace gpuann::cuda {

Allocation::Allocation(Heap& heap, size_t bytes, Space space, Use use)
    : charge_(space == Space::gpu ? heap.gpu : heap.host, bytes, use) {
  if (bytes == 0) return;
  const ContextScope scope(heap.context);
  scope.require_entered();
  void* memory = nullptr;
  const cudaError_t status = space == Space::gpu
                                 ? cudaMalloc(&memory, bytes)
                                 : cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail(GPUANN_OUT_OF_MEMORY, "could not allocate ", bytes, " bytes of ",
         space == Space::gpu ? "GPU" : "pinned host", " memory");
  }
  check(status);

  memory_ = {memory, Free{heap.context, space}};
}

// Freeing fails only on a lost device or while the process exits, and nothing can be done then.
void Allocation::Free::operator()(void* memory) const noexcept {
  const ContextScope scope(context);
  if (space == Space::gpu) {
    cudaFree(memory);
  } else {
    cudaFreeHost(memory);
  }
}

void* Arena::Region::take(size_t bytes) {
  constexpr size_t kAlignment = 256;
  std::byte* piece = start != nullptr && bytes != 0 ? start + used : nullptr;
  used += round_up(bytes, kAlignment);
  peak = std::max(peak, used);
  return piece;
}

}  // namespace gpuann::cuda
