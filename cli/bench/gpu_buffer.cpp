#include "cli/bench/gpu_buffer.hpp"

#include <dlfcn.h>

#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

// The types of the arguments make up the function's signature, so they must match cuda.h.
template <class... Arguments>
int try_driver(const char* function, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const symbol = driver ? dlsym(driver, function) : nullptr;
  if (!symbol) fail("the CUDA driver is missing, or has no ", function);
  return reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...);
}

template <class... Arguments>
void call_driver(const char* function, Arguments... arguments) {
  const int status = try_driver(function, arguments...);
  if (status == 0) return;
  const char* reason = nullptr;
  try_driver("cuGetErrorString", status, &reason);
  fail(function, " failed: ", reason ? reason : "unknown error");
}

// The library works in the primary context too, so it can use this memory.
void enter_primary_context(int32_t gpu) {
  int device = 0;
  void* context = nullptr;
  call_driver("cuInit", 0U);
  call_driver("cuDeviceGet", &device, gpu);
  call_driver("cuDevicePrimaryCtxRetain", &context, device);
  call_driver("cuCtxSetCurrent", context);
}

}  // namespace

GpuBuffer::GpuBuffer(int32_t gpu, size_t bytes) : bytes_(bytes) {
  enter_primary_context(gpu);
  call_driver("cuMemAlloc_v2", &address_, bytes_);
}

GpuBuffer::~GpuBuffer() { try_driver("cuMemFree_v2", address_); }

void GpuBuffer::upload(const void* from) const {
  call_driver("cuMemcpyHtoD_v2", address_, from, bytes_);
  call_driver("cuCtxSynchronize");
}

void GpuBuffer::download(void* to) const { call_driver("cuMemcpyDtoH_v2", to, address_, bytes_); }

}  // namespace gpuann::cli
