// The linker sends the library's calls of each function here, and names the true one __real_*.
#include <cuda_runtime_api.h>

#include "tests/faults/injection.hpp"

using gpuann::test::gpu_allocations;

namespace {

template <class Function, class... Arguments>
cudaError_t take(Function real, Arguments... arguments) {
  if (!gpu_allocations.grants()) return cudaErrorMemoryAllocation;
  const cudaError_t status = real(arguments...);
  if (status == cudaSuccess) gpu_allocations.note_taken();
  return status;
}

template <class Handle>
cudaError_t give_back(cudaError_t (*real)(Handle), Handle handle) {
  if (handle != nullptr) gpu_allocations.note_freed();
  return real(handle);
}

}  // namespace

extern "C" {

decltype(cudaMalloc) __real_cudaMalloc;
decltype(cudaHostAlloc) __real_cudaHostAlloc;
decltype(cudaStreamCreateWithFlags) __real_cudaStreamCreateWithFlags;
decltype(cudaEventCreate) __real_cudaEventCreate;
decltype(cudaEventCreateWithFlags) __real_cudaEventCreateWithFlags;
decltype(cudaFree) __real_cudaFree;
decltype(cudaFreeHost) __real_cudaFreeHost;
decltype(cudaStreamDestroy) __real_cudaStreamDestroy;
decltype(cudaEventDestroy) __real_cudaEventDestroy;
decltype(cudaFuncGetAttributes) __real_cudaFuncGetAttributes;

cudaError_t __wrap_cudaMalloc(void** block, size_t bytes) {
  return take(__real_cudaMalloc, block, bytes);
}
cudaError_t __wrap_cudaHostAlloc(void** block, size_t bytes, unsigned flags) {
  return take(__real_cudaHostAlloc, block, bytes, flags);
}
cudaError_t __wrap_cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return take(__real_cudaStreamCreateWithFlags, stream, flags);
}
cudaError_t __wrap_cudaEventCreate(cudaEvent_t* event) {
  return take(__real_cudaEventCreate, event);
}

cudaError_t __wrap_cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return take(__real_cudaEventCreateWithFlags, event, flags);
}

cudaError_t __wrap_cudaFree(void* block) { return give_back(__real_cudaFree, block); }
cudaError_t __wrap_cudaFreeHost(void* block) { return give_back(__real_cudaFreeHost, block); }
cudaError_t __wrap_cudaStreamDestroy(cudaStream_t stream) {
  return give_back(__real_cudaStreamDestroy, stream);
}
cudaError_t __wrap_cudaEventDestroy(cudaEvent_t event) {
  return give_back(__real_cudaEventDestroy, event);
}

cudaError_t __wrap_cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  if (gpuann::test::gpu_code_is_hidden()) return cudaErrorNoKernelImageForDevice;
  return __real_cudaFuncGetAttributes(attributes, kernel);
}

}  // extern "C"
