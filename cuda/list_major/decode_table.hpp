// The codebook as the list-major scan reads it.
//
// The scan works in a padded space, in which each sub-vector fills a whole number of columns of 2,
// 4 or 8 components, so that one load fetches a column of a codeword. All vectors there are
// multiplied by a power of two that suits fp16.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "cuda/runtime/workspace.hpp"
#include "src/backend/model.hpp"

namespace gpuann::cuda {

struct Decoder;

// Entries hold minus the scaled codewords. Wide columns lie as [column][code]. Narrow ones, of 2
// components, lie as [column / 64][code][column % 64], so that the bank of shared memory depends on
// the column alone; if the steps are odd in number, the last one's columns are there twice.
struct DecodeView {
  static constexpr int kColumnEntries = 256;  // at any number of bits
  static constexpr int kNarrowColumns = 64;
  static constexpr int kReciprocalBits = 20;

  CodeShape shape;
  int column_width;
  int columns_each;            // of a sub-quantizer
  uint32_t column_reciprocal;  // of that, in fixed point and rounded up, for dividing by it
  int depth;                   // components of the padded space, in whole steps of the tile product
  int steps;
  bool plain;  // 8 bits, and a column for each sub-quantizer
  float scale;
  float rounding;  // see half_rounding()
  const __half* entries;
  const float* origins;  // [list][depth], scaled

  constexpr bool narrow() const { return column_width == 2; }
  constexpr int entry_halves() const {
    return kColumnEntries * (narrow() ? round_up(depth, 2 * kNarrowColumns) : depth);
  }
  constexpr size_t entry_bytes() const { return sizeof(__half) * entry_halves(); }

  // The real component behind a padded one, or -1.
  constexpr int component(int padded) const {
    const int m = padded / (column_width * columns_each);
    if (m >= shape.subquantizers) return -1;
    const int real = shape.start(m) + padded % (column_width * columns_each);
    return real < shape.start(m + 1) ? real : -1;
  }
};

class DecodeTable {
 public:
  // Gives nothing if the vectors are too long for shared memory, or too extreme to scale.
  static std::optional<DecodeTable> make(const Workspace& workspace, const Quantizer& quantizer,
                                         const Decoder& decoder);

  const DecodeView& view() const { return view_; }
  size_t bytes() const { return entries_.bytes() + origins_.bytes(); }

 private:
  DecodeTable(const Workspace& workspace, const DecodeView& view, int lists,
              const Decoder& decoder);

  DecodeView view_;
  Allocation entries_;
  Allocation origins_;
};

}  // namespace gpuann::cuda
