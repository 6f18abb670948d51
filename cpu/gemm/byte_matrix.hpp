// A matrix with a byte for each element and a scale for each row. Its product with a few vectors
// takes as long as reading it, so a quarter as long as in floats. The vectors are rounded to 16
// bits and the sums are exact, so what a vector gives does not depend on the others.
//
// If v' and r' are what a vector and a row are rounded to, v.r is within |v - v'| |r'| + |v| |r -
// r'| of v'.r', by Cauchy-Schwarz.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/runtime/memory.hpp"
#include "cpu/simd/kernels.hpp"

namespace gpuann::cpu {

// Thread-safe.
class ByteMatrix {
 public:
  // Of the rows less `from`, and then rows of zeros up to a multiple of kMaskRows.
  ByteMatrix(const Kernels& kernels, Points rows, const float* from);

  static uint64_t bytes(int64_t rows, int32_t dimension);

  int64_t rows() const { return std::ssize(scales_); }
  const float* squared_lengths() const { return squared_lengths_.data(); }
  float most_length() const { return most_length_; }  // at least any |r| and |r'|

  // Vectors as the matrix takes them.
  struct Vectors {
    Uncleared<int16_t> levels;  // [vector][width]
    std::vector<float> factors;
    float most_error = 0;  // at least that of any of their products
  };

  // Takes factor * (point - from).
  void round(Points points, const float* from, float factor, Vectors& out) const;

  // out[vector * stride + i] = offsets[i] + its product with row i of these, which are a multiple
  // of 4.
  void multiply(const Vectors& vectors, Piece rows, const float* offsets, float* out,
                int64_t stride) const;

  // Roughly, in processor cycles, for one row and so many vectors.
  double cycles(double vectors) const { return width_ * (vectors + 0.5) / kernels_.lanes / 3 + 2; }

 private:
  const Kernels& kernels_;
  int32_t width_;  // the dimension, padded with zeros
  std::vector<float> zeros_;
  Aligned<int8_t> levels_;  // [row][width_]
  std::vector<float> scales_;
  std::vector<float> squared_lengths_;
  float most_length_ = 0;
  float most_error_ = 0;            // |r - r'|
  int32_t most_level_ = INT16_MAX;  // of a vector, so that no sum overflows
};

}  // namespace gpuann::cpu
