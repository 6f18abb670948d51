// Product quantization (PQ) on the CPU: Jégou, Douze and Schmid, "Product quantization for nearest
// neighbor search", 2011. A code names one codeword for each sub-vector of a residual, so encoding
// is a search for nearest centres, and decoding lays the codewords end to end.
//
// There are two scans, and a cost model picks one for each batch. Many queries share the decoding
// of a list, in scan/tile_scan.hpp. A few sum entries of lookup tables, in lut_scan.cpp.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "cpu/codec/codec.hpp"
#include "src/codec/pq/product_quantizer.hpp"

namespace gpuann::cpu {

extern const CodecKind kPqKind;

// Sub-codes are read a group at a time, since eight fill a whole number of bytes at any width.
constexpr int32_t kSubcodeGroup = 8;

static_assert(std::endian::native == std::endian::little, "codes are read as whole words");

// It may read past the code, into the kCodeSlack.
inline uint64_t load_group(const uint8_t* bytes) {
  uint64_t group = 0;
  std::memcpy(&group, bytes, sizeof group);
  return group;
}

template <int Bits>
uint32_t subcode(uint64_t group, int i) {
  return (group >> (i * Bits)) & ((1U << Bits) - 1);
}

// Its read() decodes codes to residuals, which is all that the list-major scan and the top-k need.
class PqSource final : public CodeSource, public RowSource {
 public:
  PqSource(const Model& model, const PagedLists& lists, const Kernels& kernels);

  const PqShape& shape() const { return shape_; }

  // The codewords of one sub-quantizer, as [component][codeword], and where its components start.
  int32_t start(int32_t m) const { return starts_[m]; }
  Matrix codeword_columns(int32_t m) const {
    const int32_t words = shape_.codewords();
    return {&transposed_[starts_[m] * words], words, starts_[m + 1] - starts_[m], words};
  }

  const float* centre() const { return origins_.centre(); }
  const float* origin(uint32_t list) const override { return origins_.of(list); }

  Matrix read(Place first, int32_t count, float* buffer) const override;
  void load(Place first, int32_t count, const float* centre, float* out,
            float* squared_lengths) const override;
  std::span<const std::byte> memory(Place place) const override {
    return std::as_bytes(std::span(lists().code(place), lists().code_bytes()));
  }

  void compute_terms(const Resources& resources, const EncodedRows& rows,
                     std::span<RowTerms> terms) const override;
  void find_best(const CodeSearch& search, const UseHits& use) const override;
  double scan_cycles(double queries, double probes, double list_rows) const override;
  uint64_t bytes() const override;

 private:
  int64_t decoding_cycles() const { return 3 * shape_.subquantizers * quads_; }

  void scan(const CodeSearch& search, std::span<TopK> tops) const;
  void decode(const uint8_t* codes, int32_t count, float* out) const;

  template <int Bits, int Quads>
  void decode_as(const uint8_t* codes, int32_t count, float* out) const;

  Origins origins_;
  PqShape shape_;
  std::vector<int32_t> starts_;  // of each sub-vector, and of the one past the last
  int32_t quads_;                // runs of four floats in a padded codeword
  Aligned<float> padded_;        // [subquantizers][codewords][4 * quads_]
  Aligned<float> transposed_;    // [dimension][codewords]
};

// A lookup table is [subquantizers][codewords], and then zeros up to this many entries.
inline int64_t lut_size(const PqShape& shape) {
  return int64_t{round_up(shape.subquantizers, kSubcodeGroup)} * shape.codewords();
}

// The scan of lut_scan.cpp, and its rough cost in processor cycles.
void scan_with_luts(const Resources& resources, const PqSource& source, const RowFilter& filter,
                    const Probes& probes, std::span<TopK> tops);
double lut_cycles(const PqSource& source, double queries, double probes, double rows);
int64_t lut_cycles(const PqSource& source, const Probes& probes);

}  // namespace gpuann::cpu
