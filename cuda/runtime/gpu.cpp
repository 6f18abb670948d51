#include "cuda/runtime/gpu.hpp"

#include <chrono>

#include "cuda/runtime/driver.hpp"
#include "src/base/error.hpp"

// A build can plan for a smaller card than it runs on, to test that card's paths.
#ifndef GPUANN_SHARED_BYTES_LIMIT
#define GPUANN_SHARED_BYTES_LIMIT SIZE_MAX
#endif

namespace gpuann::cuda {
namespace {

constexpr size_t kMaxLanes = 32;
constexpr std::chrono::milliseconds kBetweenCheckpoints{20};

size_t default_scratch_cap(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal));
  return std::min(size_t{2} << 30, properties.totalGlobalMem / 8);
}

}  // namespace

Gpu::Gpu(int ordinal, ThreadPool& threads, const DeviceLimits& limits)
    : ordinal_(ordinal),
      multiprocessors_(device_attribute(cudaDevAttrMultiProcessorCount, ordinal)),
      shared_bytes_(
          std::min<size_t>(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal),
                           GPUANN_SHARED_BYTES_LIMIT)),
      chains_kernels_(device_attribute(cudaDevAttrComputeCapabilityMajor, ordinal) >= 9),
      heap_{primary_context(ordinal), MemoryMeter("gpu_budget_bytes", limits.gpu_budget_bytes),
            limits.host},
      scratch_cap_(heap_.gpu.set_aside_scratch(
          limits.scratch_bytes != 0 ? limits.scratch_bytes : default_scratch_cap(ordinal))),
      ferry_(heap_, threads) {}

Gpu::~Gpu() {
  const ContextScope scope(heap_.context);
  // In an exit handler CUDA may be gone already, and cuBLAS does not survive being called then.
  if (!lanes_.empty() && cudaStreamQuery(lanes_.front().stream) == cudaSuccess) blas_.close();
  ferry_.close();
  for (const Lane& lane : lanes_) {
    for (cudaEvent_t event : lane.events) cudaEventDestroy(event);
    cudaStreamDestroy(lane.stream);
  }
}

void Gpu::allow_all_shared(const void* kernel) {
  const std::lock_guard lock(mutex_);
  if (allowed_kernels_.contains(kernel)) return;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(shared_bytes_ - attributes.sharedSizeBytes)));
  allowed_kernels_.insert(kernel);
}

Lane& Gpu::acquire(const Call& call) {
  std::unique_lock lock(mutex_);
  while (true) {
    if (lost_) fail(GPUANN_DEVICE_LOST, "CUDA device ", ordinal_, " failed in an earlier call");
    // A call that waits for scratch would wait for ever if others kept coming before it.
    if (waiting_for_scratch_ == 0) {
      const auto idle = std::ranges::find(lanes_, false, &Lane::busy);
      if (idle != lanes_.end()) {
        idle->busy = true;
        return *idle;
      }
      if (lanes_.size() < kMaxLanes && add_lane()) continue;
    }
    released_.wait_for(lock, kBetweenCheckpoints);
    call.checkpoint();
  }
}

// Once there is one lane, a call can wait for it instead of failing. Publishing relies on that.
bool Gpu::add_lane() {
  try {
    std::list<Lane> added(1);
    check(cudaStreamCreateWithFlags(&added.front().stream, cudaStreamNonBlocking));
    lanes_.splice(lanes_.end(), added);
    return true;
  } catch (...) {
    if (lanes_.empty()) throw;
    return false;
  }
}

void Gpu::release(Lane& lane, bool lost) noexcept {
  const std::lock_guard lock(mutex_);
  lane.busy = false;
  lost_ = lost_ || lost;
  released_.notify_all();
}

void Gpu::drop_scratch(Lane& lane) noexcept {
  scratch_bytes_ -= lane.scratch.bytes();
  lane.scratch = {};
}

// The cap is on all lanes together. A lane waits only while it holds nothing, so none can deadlock.
void Gpu::grow_scratch(Lane& lane, size_t bytes, const Call& call) {
  if (bytes > scratch_cap_) {
    fail(GPUANN_OUT_OF_MEMORY, "this call needs ", bytes,
         " bytes of scratch memory at the least, and scratch_bytes is ", scratch_cap_);
  }
  // Some room to spare, so that slowly growing needs do not allocate on every call.
  const size_t wanted = std::min(bytes + bytes / 8, scratch_cap_);
  std::unique_lock lock(mutex_);
  drop_scratch(lane);
  released_.notify_all();
  while (true) {
    for (Lane& other : lanes_) {
      if (!other.busy && scratch_bytes_ + wanted > scratch_cap_) drop_scratch(other);
    }
    if (scratch_bytes_ + wanted <= scratch_cap_) break;
    ++waiting_for_scratch_;
    released_.wait_for(lock, kBetweenCheckpoints);
    if (--waiting_for_scratch_ == 0) released_.notify_all();
    call.checkpoint();
  }
  lane.scratch = Allocation(heap_, wanted, Space::gpu, Use::scratch);
  scratch_bytes_ += wanted;
}

}  // namespace gpuann::cuda
