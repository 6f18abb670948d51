// Where the elements of a matrix lie in a file.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "cli/files/bytes.hpp"

namespace gpuann::cli {

static_assert(std::endian::native == std::endian::little);

enum class Scalar : uint8_t { u8, i8, u16, i16, u32, i32, u64, i64, f16, f32, f64, bf16 };

constexpr size_t scalar_bytes(Scalar scalar) {
  constexpr std::array<size_t, 12> kBytes = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  return kBytes[static_cast<size_t>(scalar)];
}

constexpr bool is_integer(Scalar scalar) { return scalar < Scalar::f16; }

// Reads a value that need not be aligned.
template <class T>
T load(const char* from, bool big_endian = false) {
  std::array<char, sizeof(T)> bytes;
  std::memcpy(bytes.data(), from, bytes.size());
  if (big_endian) std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<T>(bytes);
}

struct Layout {
  Scalar scalar = Scalar::f32;
  bool big_endian = false;
  bool prefixed_rows = false;  // each row follows its own length, and no header counts them
  uint64_t rows = 0;
  uint64_t columns = 0;
  // In bytes: element (r, c) starts at offset + r * row_stride + c * column_stride.
  size_t offset = 0;
  size_t row_stride = 0;
  size_t column_stride = 0;
};

// What the reader of any format gives. The layout lies wholly inside the bytes.
struct Matrix {
  Bytes bytes;
  Layout layout;
  std::string remark = {};    // tells the user what was left out
  std::string distance = {};  // the file's own word for its metric
};

// A size too large to count stays too large for any file.
uint64_t saturating_product(uint64_t a, uint64_t b);

// Sets the strides for rows that follow one another.
Layout packed(Layout layout);

// Likewise, for an array of this shape. A one-dimensional array is one row.
Layout shaped(Layout layout, const std::vector<uint64_t>& shape);

uint64_t element_bytes(const Layout& layout);

// Fails unless the elements fill the `present` bytes.
void check_size(const Layout& layout, uint64_t present);

}  // namespace gpuann::cli
