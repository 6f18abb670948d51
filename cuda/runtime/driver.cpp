#include "cuda/runtime/driver.hpp"

#include <unistd.h>

#include <array>
#include <atomic>

#include "src/base/error.hpp"

namespace gpuann::cuda {
namespace {

constexpr int kMaxOrdinal = 63;

// The driver's own entry points: the runtime cannot restore a thread that had no context, or one
// that is not primary.
struct Driver {
  decltype(&cuDeviceGet) get_device;
  decltype(&cuDevicePrimaryCtxRetain) retain_primary;
  decltype(&cuCtxPushCurrent) push;
  decltype(&cuCtxPopCurrent) pop;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode;
};

template <class Function>
Function entry_point(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned kDriverApiVersion = 12000;
  check(cudaGetDriverEntryPointByVersion(name, &address, kDriverApiVersion, cudaEnableDefault));
#else
  check(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
  if (address == nullptr) fail(GPUANN_UNAVAILABLE, "the NVIDIA driver has no ", name);
  return reinterpret_cast<Function>(address);
}

const Driver& driver() {
  static const Driver loaded{
      entry_point<decltype(Driver::get_device)>("cuDeviceGet"),
      entry_point<decltype(Driver::retain_primary)>("cuDevicePrimaryCtxRetain"),
      entry_point<decltype(Driver::push)>("cuCtxPushCurrent"),
      entry_point<decltype(Driver::pop)>("cuCtxPopCurrent"),
      entry_point<decltype(Driver::exchange_capture_mode)>("cuThreadExchangeStreamCaptureMode"),
  };
  return loaded;
}

gpuann_status status_of(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return GPUANN_OUT_OF_MEMORY;
    case cudaErrorInvalidResourceHandle:  // the only handle that is not ours is the caller's stream
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureImplicit:
      return GPUANN_INVALID_ARGUMENT;
    case cudaErrorCudartUnloading:
    case cudaErrorDevicesUnavailable:
    case cudaErrorInitializationError:
    case cudaErrorNoKernelImageForDevice:
      return GPUANN_UNAVAILABLE;
    case cudaErrorAssert:
    case cudaErrorContextIsDestroyed:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorUnknown:
    case cudaErrorExternalDevice:
    case cudaErrorMpsClientTerminated:
#if CUDART_VERSION >= 12080
    case cudaErrorContained:
    case cudaErrorTensorMemoryLeak:
#endif
      return GPUANN_DEVICE_LOST;
    default:
      return GPUANN_INTERNAL;
  }
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  fail(status_of(status), "CUDA: ", cudaGetErrorString(status));
}

bool is_sticky(cudaError_t status) { return status_of(status) == GPUANN_DEVICE_LOST; }

cudaFuncAttributes kernel_attributes(const void* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  return attributes;
}

cudaPointerAttributes describe_pointer(const void* pointer) {
  cudaPointerAttributes attributes{};
  if (pointer != nullptr) check(cudaPointerGetAttributes(&attributes, pointer));
  return attributes;
}

int require_gpu(int ordinal) {
  static std::atomic<pid_t> user{0};
  pid_t earlier = 0;
  if (!user.compare_exchange_strong(earlier, getpid()) && earlier != getpid()) {
    fail(GPUANN_UNAVAILABLE, "CUDA cannot be used after fork(): the parent process had loaded it");
  }
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    user = 0;  // nothing was loaded, so a child may try for itself
    int version = 0;
    if (cudaDriverGetVersion(&version) == cudaSuccess && version == 0) {
      fail(GPUANN_UNAVAILABLE, "CUDA cannot be used: no NVIDIA driver was found (libcuda.so.1)");
    }
    fail(GPUANN_UNAVAILABLE, "CUDA cannot be used: ", cudaGetErrorString(status));
  }
  if (ordinal < 0 || ordinal >= count || ordinal > kMaxOrdinal) {
    fail(GPUANN_UNAVAILABLE, "there is no CUDA device ", ordinal, ": this process sees ", count);
  }
  return count;
}

int device_attribute(cudaDeviceAttr attribute, int ordinal) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, ordinal));
  return value;
}

CUcontext primary_context(int ordinal) {
  static std::array<std::atomic<CUcontext>, kMaxOrdinal + 1> contexts{};
  CUcontext context = contexts.at(ordinal);
  if (context != nullptr) return context;
  CUdevice device = 0;
  CUresult status = driver().get_device(&device, ordinal);
  if (status == CUDA_SUCCESS) status = driver().retain_primary(&context, device);
  if (status != CUDA_SUCCESS) {
    // The driver and the runtime number their errors alike.
    fail(GPUANN_UNAVAILABLE, "CUDA device ", ordinal,
         " cannot be opened: ", cudaGetErrorString(static_cast<cudaError_t>(status)));
  }
  return contexts.at(ordinal) = context;
}

// A context exists only once driver() has loaded, so neither of these throws.
ContextScope::ContextScope(CUcontext context) noexcept : status_(driver().push(context)) {
  driver().exchange_capture_mode(&capture_mode_);
}

ContextScope::~ContextScope() {
  driver().exchange_capture_mode(&capture_mode_);
  CUcontext left = nullptr;
  if (status_ == CUDA_SUCCESS) driver().pop(&left);
}

void ContextScope::require_entered() const { check(static_cast<cudaError_t>(status_)); }

}  // namespace gpuann::cuda
