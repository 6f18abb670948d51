// Buffers for the kernels, views of floats, and prefetching.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <new>
#include <span>
#include <vector>

#include "src/base/prefetch.hpp"

#include "src/backend/model.hpp"
#include "src/base/pieces.hpp"

namespace gpuann::cpu {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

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

// Rows and pages lie anywhere, and a miss in the TLB takes longer than reading a short row. Misses
// overlap only if they come close together, so addresses are prefetched this many at a time.
constexpr size_t kTlbBatch = 16;

// A matrix that belongs to someone else.
struct Points {
  const float* values = nullptr;  // [count][dimension]
  int32_t dimension = 0;
  int64_t count = 0;

  const float* operator[](int64_t i) const { return values + i * dimension; }
  Points slice(Piece piece) const { return {(*this)[piece.start], dimension, piece.count}; }
};

// Centres for each sub-vector of a shape, as k-means gives them. Centroids are a single sub-vector.
struct Codebook {
  Subspaces shape;
  int32_t count = 0;
  const float* values = nullptr;  // [subquantizers][count][width]

  static Codebook of_centroids(std::span<const float> centroids, int32_t dimension) {
    const auto count = static_cast<int32_t>(std::ssize(centroids) / dimension);
    return {{dimension, 1}, count, centroids.data()};
  }

  int32_t length(int32_t m) const { return shape.start(m + 1) - shape.start(m); }
  int64_t number(int32_t m, int64_t centre) const { return int64_t{m} * count + centre; }
  const float* at(int32_t m, int64_t centre) const {
    return values + number(m, centre) * shape.width();
  }
};

}  // namespace gpuann::cpu
