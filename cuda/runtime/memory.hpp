// Owned GPU and pinned memory, counted.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "src/base/memory_meter.hpp"

namespace gpuann::cuda {

enum class Space : uint8_t {
  gpu,
  pinned,  // host memory that kernels can read and write
};

// Where one GPU's allocations come from.
struct Heap {
  CUcontext context;
  MemoryMeter gpu;
  MemoryMeter& host;
};

// Uninitialised bytes. They may be freed from any thread, whichever context is current.
class Allocation {
 public:
  Allocation() = default;
  Allocation(Heap& heap, size_t bytes, Space space = Space::gpu, Use use = Use::data);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  size_t bytes() const { return charge_.bytes(); }

 private:
  struct Free {
    CUcontext context;
    Space space;
    void operator()(void* memory) const noexcept;
  };
  Charge charge_;
  std::unique_ptr<void, Free> memory_{nullptr, Free{nullptr, Space::gpu}};
};

// Hands out aligned pieces of scratch memory. One with no memory only measures, so the same code
// first sizes a call's scratch and then divides it.
class Arena {
 public:
  Arena() = default;
  Arena(std::byte* gpu, std::byte* pinned) : gpu_{gpu}, pinned_{pinned} {}

  template <class T>
  T* take(size_t count, Space space = Space::gpu) {
    return static_cast<T*>((space == Space::gpu ? gpu_ : pinned_).take(count * sizeof(T)));
  }

  // GPU memory taken after a mark is handed out again after rewind(), for steps that never run
  // together.
  size_t mark() const { return gpu_.used; }
  void rewind(size_t mark) { gpu_.used = mark; }

  size_t peak(Space space = Space::gpu) const {
    return (space == Space::gpu ? gpu_ : pinned_).peak;
  }

 private:
  struct Region {
    std::byte* start = nullptr;
    size_t used = 0;
    size_t peak = 0;
    void* take(size_t bytes);
  };
  Region gpu_;
  Region pinned_;
};

}  // namespace gpuann::cuda
