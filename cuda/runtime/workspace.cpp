#include "cuda/runtime/workspace.hpp"

#include <bit>

namespace gpuann::cuda {

Workspace::Workspace(Gpu& gpu, Call& call)
    : gpu_(gpu), call_(call), scope_(gpu.heap().context), lane_(gpu.acquire(call)) {}

// Only an error that has ruined the context is still reported by a second wait.
Workspace::~Workspace() {
  const bool failed = cudaStreamSynchronize(stream()) != cudaSuccess;
  gpu_.release(lane_, failed && cudaStreamSynchronize(stream()) != cudaSuccess);
}

Location Workspace::locate(const void* buffer) {
  const cudaPointerAttributes attributes = describe_pointer(buffer);
  Location location = Location::elsewhere;
  if (is_on_host(attributes)) {
    location = Location::host;
  } else if (attributes.type == cudaMemoryTypeDevice && attributes.device == gpu_.ordinal()) {
    location = Location::here;
  }

  // Calls block anyway, so waiting on the host costs nothing, and covers host buffers too.
  auto* const callers_stream = static_cast<cudaStream_t>(call_.stream);
  if (callers_stream == nullptr && location == Location::elsewhere && attributes.device >= 0) {
    const ContextScope owner(primary_context(attributes.device));
    check(cudaStreamSynchronize(cudaStreamLegacy));
  } else if (!waited_for_caller_ && (callers_stream != nullptr || location != Location::host)) {
    check(cudaStreamSynchronize(callers_stream != nullptr ? callers_stream : cudaStreamLegacy));
    waited_for_caller_ = true;
  }
  return location;
}

Arena Workspace::reserve(const Arena& sizing) {
  if (sizing.peak() > lane_.scratch.bytes()) gpu_.grow_scratch(lane_, sizing.peak(), call_);
  if (sizing.peak(Space::pinned) > lane_.pinned.bytes()) {
    constexpr size_t kLeastPinnedBytes = size_t{64} << 10;
    const size_t bytes = std::bit_ceil(std::max(sizing.peak(Space::pinned), kLeastPinnedBytes));
    lane_.pinned = {};
    lane_.pinned = Allocation(gpu_.heap(), bytes, Space::pinned, Use::scratch);
  }
  return {lane_.scratch.data(), lane_.pinned.data()};
}

void Workspace::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0 || gpu_.ferry().try_copy(to, from, bytes, stream())) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
}

void Workspace::zero(void* memory, size_t bytes) const {
  if (bytes != 0) check(cudaMemsetAsync(memory, 0, bytes, stream()));
}

void Workspace::checkpoint() const {
  if (!cancellable()) return;
  check(cudaStreamSynchronize(stream()));
  call_.checkpoint();
}

void Workspace::record_event() {
  std::vector<cudaEvent_t>& events = lane_.events;
  if (events.size() == stages_.size()) {
    events.reserve(events.size() + 1);
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    events.push_back(event);
  }
  check(cudaEventRecord(events[stages_.size()], stream()));
}

void Workspace::begin(Stage stage) {
  if (!call_.timed || (!stages_.empty() && stages_.back() == stage)) return;
  record_event();
  stages_.push_back(stage);
}

void Workspace::finish() {
  if (!stages_.empty()) record_event();
  check(cudaStreamSynchronize(stream()));
  for (size_t i = 0; i < stages_.size(); ++i) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, lane_.events[i], lane_.events[i + 1]));
    call_.gpu_seconds.at(static_cast<size_t>(stages_[i])) += milliseconds / 1e3;
  }
  stages_.clear();
}

}  // namespace gpuann::cuda
