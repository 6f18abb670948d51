// Memory for the kernels.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace gpuann::cpu {

// Starts each buffer on a cache line, so that no load of a SIMD vector spans two.
template <class T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* memory, size_t /*count*/) { ::operator delete(memory, kLine); }
  bool operator==(const LineAllocator&) const = default;
};

template <class T>
using Aligned = std::vector<T, LineAllocator<T>>;

template <class T>
struct UnclearedAllocator : LineAllocator<T> {
  void construct(T* /*memory*/) {}
  void construct(T* memory, const T& value) { *memory = value; }
};

// For numbers that are written before they are read: clearing them would take about as long.
template <class T>
using Uncleared = std::vector<T, UnclearedAllocator<T>>;

}  // namespace gpuann::cpu
