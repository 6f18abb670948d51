// Scalar codes. A residual r is projected on its leading principal components and rotated at
// random, which gives z = P r, whose components all have about the same normal distribution. Each
// is rounded to a uniform grid of 1 to 8 bits, which gives the integers y. There is no codebook.
//
// With the scale s = |z|^2 / (z.y), the product s (P b).y is an unbiased estimate of (P b).z for
// any b. So a query q scores a row of the list whose origin is o as
//
//   L2             |q - o|^2 + |r|^2 - 2 s (P (q - o)).y
//   inner product  -q.o - s (P q).y
//
// This is the estimator of RaBitQ: Gao and Long, "RaBitQ: quantizing high-dimensional vectors with
// a theoretical error bound for approximate nearest neighbor search", 2024; and for several bits
// Gao et al., "Practical and asymptotically optimal quantization of high-dimensional vectors in
// Euclidean space for approximate nearest neighbor search", 2025.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "src/backend/model.hpp"
#include "src/base/pieces.hpp"

namespace gpuann {

// A code is little-endian 32-bit words: `bits` of them for each group of 32 components, and then s
// and |r|^2 as floats.
//
// Component 4 f + b of a group is field f of byte lane b. A lane is byte b of each of the group's
// words, taken as one little-endian string of eight fields. So a shift and a mask turn a word into
// four components, one to a byte. Fields past the last component are zero.
struct ScalarShape {
  static constexpr int32_t kGroupComponents = 32;

  int32_t dimension = 0;   // of a residual
  int32_t components = 0;  // of z; at most the dimension
  int32_t bits = 0;

  constexpr int32_t groups() const { return ceil_div(components, kGroupComponents); }
  constexpr int32_t scale_word() const { return groups() * bits; }
  constexpr int32_t length_word() const { return scale_word() + 1; }
  constexpr int32_t code_bytes() const { return 4 * (length_word() + 1); }

  // The grid's step that suits a normal distribution best, in its standard deviations (Max,
  // "Quantizing for minimum distortion", 1960). A row's deviation is the rms of its own z.
  constexpr float step() const {
    constexpr float kSteps[] = {1.596F, 0.996F, 0.586F, 0.335F, 0.188F, 0.104F, 0.0569F, 0.0308F};
    return kSteps[bits - 1];
  }

  // The field, in two's complement, of a component that is `steps` of the grid from zero. Under 8
  // bits the grid's points lie at odd halves of a step.
  constexpr uint32_t field_of(float steps) const {
    const auto half = static_cast<float>(1 << (bits - 1));
    const float point = bits < 8 ? floorf(steps) : rintf(steps);
    return static_cast<int32_t>(std::clamp(point, -half, half - 1)) & ((1U << bits) - 1);
  }

  constexpr int8_t level_of(uint32_t field) const {
    return static_cast<int8_t>(field << (8 - bits) | 0x80U >> bits);
  }

  // The y of field f of all four lanes, as signed bytes: the field in the top bits, and under them
  // the bit that stands for half a step. word(i) gives word i of the group.
  template <class Word>
  constexpr uint32_t levels(int32_t f, Word word) const {
    constexpr uint32_t kEachByte = 0x01010101U;
    const int32_t first = f * bits / 8;
    const int32_t rise = 8 - bits - f * bits % 8;
    const uint32_t top = (0xff00U >> bits & 0xffU) * kEachByte;
    const uint32_t half_step = (0x80U >> bits) * kEachByte;
    if (rise >= 0) return (word(first) << rise & top) | half_step;
    const uint32_t spilled = (0xff00U >> -rise & 0xffU) * kEachByte;
    return (word(first) >> -rise & top & ~spilled) | (word(first + 1) << (8 + rise) & spilled) |
           half_step;
  }
};

// The length of a code's error, over that of z.
double rounding_error(int32_t bits);

// decode() gives s P' y.
struct ScalarQuantizer final : Codec {
  explicit ScalarQuantizer(const ScalarShape& of_codes = {}) : shape(of_codes) {}

  int32_t code_bytes() const override { return shape.code_bytes(); }
  uint64_t table_bytes() const override;
  bool is_valid(const uint8_t* code) const override;
  void decode(const uint8_t* code, std::span<float> residual) const override;
  Scorer scorer(std::span<const float> query, std::span<const float> origin,
                bool inner_product) const override;
  bool scores_decoded_rows() const override { return false; }
  bool has_row_scales() const override { return true; }
  void add_to(Hasher& fingerprint) const override;
  int64_t default_rerank(int64_t k) const override;
  int64_t first_rerank(int64_t k) const override;
  double keep_unseen(const Ivf& ivf, std::span<float> vectors) const override;
  void write(Writer& out) const override;
  void check_tables() const override;

  float squared_length(const uint8_t* code) const;  // |r|^2

  // How far b.r may be from its estimate `product`, for a b of this length. It is seldom farther.
  // `is_hidden` says that b lies in the BlindSpots.
  double product_error(const uint8_t* code, double length, double product, bool is_hidden) const;

  std::span<const float> axis(int32_t i) const {
    return rows_of(std::span(projection), {i, 1}, shape.dimension);
  }

  ScalarShape shape;
  std::vector<float> projection;  // P, [components][dimension], with orthonormal rows
  float most_dropped = std::numeric_limits<float>::max();  // see keep_unseen()
};

// Writes the code of a residual, whose projection is z. A z of zero has the scale 0, and a squared
// length that overflows is kept as the largest float.
void encode_scalars(const ScalarShape& shape, std::span<const float> residual,
                    std::span<const float> z, uint8_t* code);

// The model must have scalar codes, and be trained.
inline const ScalarQuantizer& scalar_of(const Model& model) {
  return dynamic_cast<const ScalarQuantizer&>(*model.codec);
}

}  // namespace gpuann
