// Several small host arrays that go to the GPU together. They are packed into pinned memory and
// fetched by one kernel, which costs less than a copy does, and lets the next kernel start early.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <ranges>
#include <span>

#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// A copy of it starts where the original stands, so a constant one may serve many times.
class Upload {
 public:
  static constexpr size_t kAlignment = 16;

  template <class T>
  static constexpr size_t room_for(size_t count) {
    return round_up(count * sizeof(T), kAlignment);
  }

  // `bytes` is the sum of room_for() over the arrays.
  Upload(Arena& arena, size_t bytes)
      : gpu_(arena.take<std::byte>(bytes)), pinned_(arena.take<std::byte>(bytes, Space::pinned)) {}

  // Gives the place that the array will have. An earlier send() must have been waited for.
  template <class Array, class T = std::ranges::range_value_t<Array>>
  T* add(const Array& array) {
    T* const place = reinterpret_cast<T*>(gpu_ + used_);
    if (!array.empty()) std::memcpy(pinned_ + used_, array.data(), array.size() * sizeof(T));
    used_ += room_for<T>(array.size());
    return place;
  }

  // Queues the sending of all that was added.
  void send(const Workspace& workspace) const { copy(workspace, gpu_, pinned_, used_); }

  // Queues the way back of an array that kernels have changed, and gives where it will be.
  template <class T>
  const T* fetch(const Workspace& workspace, const T* place, size_t count) const {
    std::byte* const to = pinned_ + (reinterpret_cast<const std::byte*>(place) - gpu_);
    copy(workspace, to, place, room_for<T>(count));
    return reinterpret_cast<const T*>(to);
  }

 private:
  static void copy(const Workspace& workspace, void* to, const void* from, size_t bytes);

  std::byte* gpu_;
  std::byte* pinned_;
  size_t used_ = 0;
};

// A few elements of an array go as a kernel's argument, so that sending them needs no memory.
struct Patches {
  static constexpr size_t kMost = 16;
  static constexpr size_t kMostBytes = 24;  // of each

  std::array<size_t, kMost> numbers;
  std::array<std::array<std::byte, kMostBytes>, kMost> bytes;
};

// Queues the copying of these elements of the host's array to the GPU's.
void patch(const Workspace& workspace, void* to, const void* from, size_t element_bytes,
           std::span<const size_t> numbers);

// CUDA loads a kernel at its first launch, which takes memory.
void load_patch_kernel();

}  // namespace gpuann::cuda
