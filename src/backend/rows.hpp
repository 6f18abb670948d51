// Vectors and results as the caller holds them, and the rule for bad rows.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpuann.h"
#include "src/base/error.hpp"

namespace gpuann {

enum class ElementType : uint8_t {
  f32 = GPUANN_TYPE_F32,
  f16 = GPUANN_TYPE_F16,
  bf16 = GPUANN_TYPE_BF16,
  u8 = GPUANN_TYPE_U8,
  i8 = GPUANN_TYPE_I8,
};

constexpr size_t element_bytes(ElementType type) {
  if (type == ElementType::f32) return 4;
  return type == ElementType::f16 || type == ElementType::bf16 ? 2 : 1;
}

// A run of the caller's vectors, in host or GPU memory.
struct Rows {
  const void* data = nullptr;
  ElementType type = ElementType::f32;
  int32_t dimension = 0;
  int64_t count = 0;
  int64_t first = 0;  // the caller's number for the first of them, for messages

  size_t row_bytes() const { return static_cast<size_t>(dimension) * element_bytes(type); }
  size_t bytes() const { return static_cast<size_t>(count) * row_bytes(); }

  Rows slice(int64_t start, int64_t length) const {
    const std::byte* from = static_cast<const std::byte*>(data) + start * row_bytes();
    return {from, type, dimension, length, first + start};
  }
};

// Where a search writes. Each buffer is in host or GPU memory.
struct Results {
  int64_t k = 0;
  int64_t* ids = nullptr;      // [query][k]
  float* distances = nullptr;  // [query][k]
  int64_t* counts = nullptr;   // [query]; may be null

  Results from(int64_t query) const {
    return {k, ids + query * k, distances + query * k, counts ? counts + query : nullptr};
  }
};

// What is wrong with a row, in the order in which it is checked. Under cosine a row is divided by
// its largest component before it is normalised, so that a tiny one does not count as zero.
enum class RowFault : uint8_t { none, not_finite, overflows, zero };

[[noreturn]] inline void refuse_row(int64_t row, RowFault fault) {
  const char* cause = "holds a NaN or an infinity";
  if (fault == RowFault::overflows) cause = "is too large: its squared length overflows float";
  if (fault == RowFault::zero) cause = "is zero, and has no direction for cosine";
  fail(GPUANN_INVALID_ARGUMENT, "row ", row, " of the vectors ", cause);
}

}  // namespace gpuann
