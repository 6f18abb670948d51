// Bringing the caller's buffers within reach of kernels, a piece at a time. A buffer on this GPU is
// used where it is. Small pieces of host memory go through pinned memory, which kernels read and
// write directly, saving a copy's launch. The rest go through scratch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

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
