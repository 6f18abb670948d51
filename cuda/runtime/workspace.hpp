// One call's hold on a GPU: the current context, a stream, scratch memory and timers.
#pragma once

#include <cuda_runtime_api.h>
#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/gpu.hpp"
#include "cuda/runtime/memory.hpp"
#include "src/base/call.hpp"
#include "src/base/integers.hpp"

namespace gpuann::cuda {

struct Grid {
  dim3 blocks;
  int threads;
  size_t shared_bytes = 0;
};

// A grid with one thread, or one warp, for each of `count` items.
inline Grid thread_each(int64_t count) {
  return {static_cast<unsigned>(ceil_div(count, 256)), 256};
}
inline Grid warp_each(int64_t count) { return thread_each(32 * count); }

// Where a buffer of the caller's is.
enum class Location : uint8_t {
  host,
  here,       // in this GPU's memory
  elsewhere,  // on another GPU, or managed
};

// A thread may hold one for each Gpu at a time. Its destructor waits for the stream, so nothing is
// left running on memory that an exception frees, provided that the memory outlives it.
class Workspace {
 public:
  Workspace(Gpu& gpu, Call& call);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  Gpu& gpu() const { return gpu_; }
  Call& call() const { return call_; }

  // For queueing work.
  cudaStream_t stream() const {
    queued_ = true;
    return slot_.stream;
  }

  // Makes the context current again, where a workspace of another GPU may have been made since.
  ContextScope reenter() const { return ContextScope(gpu_.heap().context); }

  // Finds a buffer of the caller's, and waits for the caller's work on it.
  Location locate(const void* buffer);

  // Runs divide(arena) once to measure and once on real memory, and returns what the second run
  // made. Scratch from an earlier call of this is gone.
  template <class Divide>
  auto divide_scratch(Divide divide) {
    Arena sizing;
    divide(sizing);
    Arena arena = reserve(sizing);
    return divide(arena);
  }

  // Divides scratch for as many of `count` items at a time as fit, by divide(arena, items). Returns
  // that number and what was made.
  template <class Divide>
  auto divide_in_pieces(int64_t count, Divide divide) {
    const int64_t items = gpu_.piece_size(count, divide);
    return std::pair{items, divide_scratch([&](Arena& arena) { return divide(arena, items); })};
  }

  // Queued on the stream. Both buffers must last until the next wait.
  void copy(void* to, const void* from, size_t bytes) const;
  void zero(void* memory, size_t bytes) const;

  // Allocates GPU memory outside the scratch, and fills it.
  template <class T>
  Allocation upload(std::span<const T> values) const {
    Allocation allocation(gpu_.heap(), values.size_bytes());
    copy(allocation.data(), values.data(), values.size_bytes());
    wait();
    return allocation;
  }

  // Counts what is queued from now on towards `stage`, if the call is timed.
  void begin(Stage stage);

  // Both wait for everything queued. The second also ends the stage that is being timed.
  void wait() const;
  void finish();

  // Between pieces of long work. If the call can be cancelled, it waits for what is queued, and
  // then throws if it has been.
  void checkpoint() const;
  bool cancellable() const { return call_.cancel != nullptr; }

 private:
  StreamSlot& acquire_slot();
  Arena reserve(const Arena& sizing);
  void record_event();

  Gpu& gpu_;
  Call& call_;
  ContextScope scope_;
  StreamSlot& slot_;
  std::vector<Stage> stages_;  // stage i runs from event i to the next
  bool waited_for_caller_ = false;
  mutable bool queued_ = false;  // since the last wait; even an idle stream costs a microsecond
};

// ---- Staging
//
// Bringing the caller's buffers within reach of kernels, a piece at a time. A buffer on this GPU is
// used where it is. Small pieces of host memory go through pinned memory, which kernels read and
// write directly, saving a copy's launch. The rest go through scratch.

template <class T>
class Staged {
 public:
  // `most` is the largest piece, and `most_pinned` the largest that counts as small, in elements.
  Staged(Arena& arena, Location location, size_t most,
         size_t most_pinned = kPinnedLimit / sizeof(T)) {
    if (location == Location::here) return;
    space_ = location == Location::host && most <= most_pinned ? Space::pinned : Space::gpu;
    // Pinned pieces count as scratch too, so that a smaller piece never needs more of it.
    buffer_ = arena.take<T>(most);
    if (space_ == Space::pinned) buffer_ = arena.take<T>(most, Space::pinned);
  }

  // Gives kernels a piece of input, to be read once. The last piece must be finished with.
  const T* fetch(const Workspace& workspace, const T* from, size_t count) const {
    if (buffer_ == nullptr) return from;
    if (space_ == Space::pinned) {
      std::memcpy(buffer_, from, count * sizeof(T));
    } else {
      workspace.copy(buffer_, from, count * sizeof(T));
    }
    return buffer_;
  }

  // Where kernels write the piece of output that is bound for `to`. Null stays null.
  T* target(T* to) const { return buffer_ != nullptr && to != nullptr ? buffer_ : to; }

  // Once the kernels have finished, sends the piece on; it is there after the next finish().
  void deliver(const Workspace& workspace, T* to, size_t count) const {
    if (buffer_ == nullptr || to == nullptr) return;
    if (space_ == Space::pinned) {
      std::memcpy(to, buffer_, count * sizeof(T));
    } else {
      workspace.copy(to, buffer_, count * sizeof(T));
    }
  }

 private:
  static constexpr size_t kPinnedLimit = size_t{1} << 20;

  T* buffer_ = nullptr;
  Space space_ = Space::gpu;
};

}  // namespace gpuann::cuda
