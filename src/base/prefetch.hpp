// Asking for memory before it is needed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuann {

inline void prefetch(const void* memory, size_t bytes) {
  constexpr uintptr_t kLine = 64;
  const auto start = reinterpret_cast<uintptr_t>(memory);
  for (uintptr_t at = start & -kLine; at < start + bytes; at += kLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(at));
  }
}

}  // namespace gpuann
