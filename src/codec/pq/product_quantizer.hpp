// Product quantization (PQ). A vector is cut into sub-vectors, and each is replaced by the number
// of its nearest codeword in a small codebook of its own; those sub-codes, packed, are its code. A
// query is not coded: its distance to a code is a sum of one term for each sub-vector, which a
// lookup table can hold. That is asymmetric distance computation (ADC), and over the residuals of
// an inverted file it is IVFADC, Faiss's IndexIVFPQ, whose M and nbits are our sub-quantizers and
// bits. Jegou, Douze and Schmid, "Product quantization for nearest neighbor search", 2011.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/backend/model.hpp"

namespace gpuann {

// How a vector is cut into sub-vectors, and their sub-codes packed.
struct PqShape : Subspaces {
  int32_t bits = 0;

  constexpr PqShape() = default;
  constexpr PqShape(int32_t components, int32_t sub_vectors, int32_t bits_each)
      : Subspaces{components, sub_vectors}, bits(bits_each) {}

  constexpr int32_t codewords() const { return 1 << bits; }

  // A code is one little-endian integer, with sub-code m at bit m * bits. Spare bits are zero.
  constexpr int32_t code_bytes() const { return ceil_div(subquantizers * bits, 8); }

  constexpr uint32_t subcode(const uint8_t* code, int32_t m) const {
    const auto bit = static_cast<uint32_t>(m * bits);
    uint32_t window = code[bit / 8];
    if (bit % 8 + bits > 8) window |= uint32_t{code[bit / 8 + 1]} << 8U;
    return (window >> (bit % 8)) & (codewords() - 1U);
  }
};

struct ProductQuantizer final : Codec {
  explicit ProductQuantizer(const PqShape& of_codes = {}) : shape(of_codes) {}

  int32_t code_bytes() const override { return shape.code_bytes(); }
  uint64_t table_bytes() const override;
  bool is_valid(const uint8_t* code) const override;
  void decode(const uint8_t* code, std::span<float> residual) const override;
  void add_to(Hasher& fingerprint) const override;
  int64_t default_rerank(int64_t k) const override;
  int64_t first_rerank(int64_t k) const override;
  double keep_unseen(const Ivf& ivf, std::span<float> vectors) const override;
  void write(Writer& out) const override;
  void check_tables() const override;

  PqShape shape;
  std::vector<float> codebook;  // [subquantizers][codewords][width]
};

// Whether the codewords of each short sub-vector end in a zero, as PqShape requires.
bool padded_with_zeros(std::span<const float> codebook, const PqShape& shape);

// The model must be of IVF-PQ, and trained.
inline const ProductQuantizer& pq_of(const Model& model) {
  return dynamic_cast<const ProductQuantizer&>(*model.codec);
}

}  // namespace gpuann
