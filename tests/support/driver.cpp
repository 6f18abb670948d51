#include "tests/support/driver.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <stdexcept>

#include "tests/support/verdict.hpp"

namespace gpuann::test::driver {
namespace {

constexpr unsigned kAttachGlobal = 1;  // CU_MEM_ATTACH_GLOBAL
constexpr unsigned kNonBlocking = 1;   // CU_STREAM_NON_BLOCKING
constexpr int kCaptureGlobally = 0;    // CU_STREAM_CAPTURE_MODE_GLOBAL
constexpr useconds_t kPauseMicroseconds = 100'000;

// The arguments must have the types of the function's parameters. A CUdeviceptr is a pointer.
template <class... Arguments>
int invoke(const char* name, Arguments... arguments) noexcept {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) return -1;
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

void require(const char* name, int result) {
  if (result == -1) throw std::runtime_error(text("there is no libcuda.so.1 with ", name));
  if (result != 0) throw std::runtime_error(text(name, " gave CUDA error ", result));
}

// Null if it cannot be had, which fails the call that needs it.
void* primary_context() noexcept {
  static void* const primary = [] {
    void* context = nullptr;
    if (invoke("cuInit", 0U) == 0) invoke("cuDevicePrimaryCtxRetain", &context, 0);
    return context;
  }();
  return primary;
}

template <class... Arguments>
int invoke_in_primary(const char* name, Arguments... arguments) noexcept {
  if (const int result = invoke("cuCtxPushCurrent_v2", primary_context()); result != 0) {
    return result;
  }
  const int result = invoke(name, arguments...);
  void* popped = nullptr;
  invoke("cuCtxPopCurrent_v2", &popped);
  return result;
}

template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  require(name, invoke_in_primary(name, arguments...));
}

// For functions whose first parameter receives what they make.
template <class... Arguments>
void* make(const char* name, Arguments... arguments) {
  void* made = nullptr;
  call(name, &made, arguments...);
  return made;
}

void pause_stream(void* /*user*/) { usleep(kPauseMicroseconds); }

}  // namespace

void* allocate(size_t bytes) { return make("cuMemAlloc_v2", bytes); }
void* allocate_managed(size_t bytes) { return make("cuMemAllocManaged", bytes, kAttachGlobal); }
void* allocate_pinned(size_t bytes) { return make("cuMemAllocHost_v2", bytes); }
void release(void* memory) noexcept { invoke_in_primary("cuMemFree_v2", memory); }
void release_pinned(void* memory) noexcept { invoke_in_primary("cuMemFreeHost", memory); }

void copy(void* to, const void* from, size_t bytes) {
  call("cuMemcpy", to, from, bytes);
  call("cuStreamSynchronize", static_cast<void*>(nullptr));
}

void* create_stream() { return make("cuStreamCreate", kNonBlocking); }
void destroy_stream(void* stream) noexcept { invoke_in_primary("cuStreamDestroy_v2", stream); }

void copy_after_pause(void* stream, void* to, const void* from, size_t bytes) {
  call("cuLaunchHostFunc", stream, &pause_stream, static_cast<void*>(nullptr));
  call("cuMemcpyAsync", to, from, bytes, stream);
}

void begin_capture(void* stream) { call("cuStreamBeginCapture_v2", stream, kCaptureGlobally); }

bool end_capture(void* stream) {
  void* graph = nullptr;
  return invoke_in_primary("cuStreamEndCapture", stream, &graph) == 0 &&
         invoke_in_primary("cuGraphDestroy", graph) == 0;
}

void run_faulting_kernel() {
  const char* const source =
      ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry fault() { trap; }\n";
  void* const kernel = make("cuModuleGetFunction", make("cuModuleLoadData", source), "fault");
  void* const none = nullptr;
  call("cuLaunchKernel", kernel, 1U, 1U, 1U, 1U, 1U, 1U, 0U, none, none, none);
  if (invoke_in_primary("cuCtxSynchronize") == 0) throw std::runtime_error("the kernel ran well");
}

void* current_context() {
  void* context = nullptr;
  require("cuInit", invoke("cuInit", 0U));
  require("cuCtxGetCurrent", invoke("cuCtxGetCurrent", &context));
  return context;
}

void* create_context() {
  void* context = nullptr;
  require("cuInit", invoke("cuInit", 0U));
  require("cuCtxCreate_v2", invoke("cuCtxCreate_v2", &context, 0U, 0));
  return context;
}

void destroy_context(void* context) noexcept { invoke("cuCtxDestroy_v2", context); }

}  // namespace gpuann::test::driver
