// The inner loops of the fast engine. They are written once, in float_kernels.hpp,
// pq_lut_kernels.hpp and scalar_kernels.hpp, and compiled for each instruction set; the processor
// picks among them at run time.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

namespace gpuann::cpu {

constexpr int32_t kMostLanes = 16;
constexpr int32_t kMostBytes = 4 * kMostLanes;  // in a SIMD vector
constexpr int32_t kStripVectors = 3;            // SIMD vectors across a full strip
constexpr int32_t kRowStep = 8;                 // rows that meet a strip come in multiples of this
constexpr int32_t kColumnRun = 2 * kMostLanes;
constexpr int32_t kMaskRows = 32;    // rows that one mask covers
constexpr int32_t kKeyedRows = 256;  // most rows that a key of NearestTwo can name

// Calls use() with the value as a compile-time constant, or with `Last` if it is not below that.
template <int First, int Last, class Use>
void as_constant(int32_t value, const Use& use) {
  if constexpr (First < Last) {
    if (value != First) return as_constant<First + 1, Last>(value, use);
  }
  use(std::integral_constant<int, First>{});
}

// Rows, which need not lie back to back.
struct Matrix {
  const float* values = nullptr;
  int64_t stride = 0;
  int32_t rows = 0;
  int32_t length = 0;
};

constexpr Matrix one_row(const float* values, int32_t length) {
  return {values, length, 1, length};
}

// A few vectors side by side, one in each SIMD lane: the micro-panel of a matrix product.
struct Strip {
  const float* values = nullptr;  // [component][columns]
  int32_t columns = 0;            // 1 to kStripVectors times the lanes
};

// What nearest_two() finds: one value for each column of the strip. A key is the bits of a squared
// distance, with the lowest eight replaced by the row's number.
struct NearestTwo {
  int32_t* best_keys;
  int32_t* second_keys;
  float* squared_lengths;  // of the points
};

struct Extent {
  float least;
  float most;
};

// PQ codes of 4 or 8 bits a sub-code, back to back. They and their terms can be read up to a
// multiple of kMostBytes rows, and the codes for 15 bytes more.
struct CodeRun {
  const uint8_t* codes;
  int32_t rows;
  int32_t code_bytes;
  int32_t bits;
  const float* terms;       // one for each row
  const uint8_t* upcoming;  // as many codes, to be fetched meanwhile
};

// A lookup table of bytes, in a form of the kernels' own. A byte b stands for b * step.
struct ByteLut {
  const uint8_t* levels;  // [subquantizers][codewords], and zeros for a last half byte
  float step;
};

struct PqLutKernels {
  int32_t lookups_per_cycle;  // roughly, with sub-codes of 8 bits that come from memory

  // Writes one sub-quantizer's entries as (entry - least) * scale, rounded down.
  void (*quantize)(const float* entries, int32_t count, float least, float scale, uint8_t* levels);

  // out[row] = its term + offset + the entries that its code names, whose bytes must sum in 16
  // bits. Spare rows may be written too.
  void (*sum)(const CodeRun& run, ByteLut table, float offset, float* out);
};

// ---- Scalar codes, and other rows of bytes

constexpr int32_t kMostBlockRows = 2 * kMostLanes;  // rows are taken in blocks that divide this
constexpr int32_t kScalarQueries = 4;               // that share a pass over unpacked rows
constexpr int32_t kMostArranged = 8 * kMostBytes;

// Codes back to back. They can be read up to a whole block, and for kMostBytes more.
struct ScalarRun {
  const uint8_t* codes;
  int32_t rows;
  int32_t groups;  // of 32 components
  int32_t bits;
  const uint8_t* upcoming;  // as many codes, to be fetched meanwhile
};

// In a form of the kernels' own, which has a byte for each component of a row, and its two floats.
struct UnpackedRows {
  const int32_t* words;
  int32_t count;
  int32_t groups;
  int32_t bits;
};

struct RoundedQuery {
  float step;   // what a level of 1 stands for
  int32_t sum;  // of the levels
};

// With u a row's fields plus 2^(bits - 1), and s and l its two floats, it scores
//   max(floor, base + length_weight l + factor s (2 u.levels - bias)),
// or infinity if that is NaN.
struct ScalarQuery {
  const int8_t* levels;
  int32_t bias;
  float factor;
  float base;
  float length_weight;
  float floor;
  float* scores;  // [row], up to a whole block
};

// Element [row][i] stands for its level times the row's scale. The rows are a multiple of 4.
struct ByteRows {
  const int8_t* levels;
  const float* scales;
  const float* offsets;
  int32_t count;
  int32_t width;  // a multiple of 32
};

struct ShortVectors {
  const int16_t* levels;  // [vector][width]
  const float* factors;
  int32_t count;
};

struct ScalarKernels {
  int32_t products_per_cycle;        // roughly, of unpacked rows
  int32_t most_level_beside_8_bits;  // more could overflow; beside fewer bits it is 127

  // Rounds vector - origin to levels of at most this size. The length is a multiple of 32.
  RoundedQuery (*round_query)(const float* vector, const float* origin, int32_t length,
                              int32_t most_level, int8_t* levels);
  RoundedQuery (*round_to_shorts)(const float* vector, const float* origin, int32_t length,
                                  int32_t most_level, int16_t* levels);

  // out[vector * stride + row] = the row's offset + their product, whose levels' must fit 32 bits.
  void (*multiply_bytes)(const ByteRows& rows, const ShortVectors& vectors, float* out,
                         int64_t stride);

  // Only for bits that are a power of two; a block is then 4 rows. The first puts levels in the
  // order that the second takes, and pads them to a multiple of kMostArranged at most.
  void (*arrange_query)(const int8_t* levels, int32_t groups, int32_t bits, int8_t* arranged);
  void (*score_codes)(const ScalarRun& run, const ScalarQuery& query);

  // Runs of whole blocks may be unpacked one after another. `spare` has room for kMostBlockRows
  // codes, each with three words more. There are kScalarQueries at most.
  void (*unpack)(const ScalarRun& run, int32_t* spare, int32_t* words);
  void (*score_unpacked)(const UnpackedRows& rows, const ScalarQuery* queries, int32_t count);

  // Sets a bit for each of 64 scores a word, unless it is above the limit.
  void (*mask_scores)(const float* scores, int32_t words, float limit, uint64_t* masks);
};

// ---- All of an instruction set's kernels

// Rows of floats that lie anywhere.
struct ScatteredRows {
  static constexpr int32_t kAhead = 8;

  const float* const* rows;  // and kAhead more, which are only fetched
  int32_t count;
  int32_t length;
};

struct Kernels {
  const char* name;
  int32_t lanes;               // floats in a SIMD vector
  const PqLutKernels* pq_lut;  // null if the instruction set cannot shuffle bytes
  const ScalarKernels* scalar;

  // ---- In double

  // out = vector - origin. The origin may be null.
  void (*widen)(const float* vector, const float* origin, int32_t length, double* out);
  void (*squared_distances)(const double* query, Matrix rows, double* out);
  void (*negated_products)(const double* query, Matrix rows, double* out);

  // The column nearest to the point, ties to the lower. The length is a multiple of kColumnRun.
  uint32_t (*nearest_column)(const float* point, Matrix columns);

  // ---- Rows of floats

  void (*scale_halves)(const uint8_t* halves, float scale, int32_t length, float* out);
  void (*scale_bytes)(const uint8_t* signed_bytes, float scale, int32_t length, float* out);

  float (*squared_distance)(const float* a, const float* b, int32_t length);
  float (*negated_product)(const float* a, const float* b, int32_t length);

  // Each returns the largest sum of the magnitudes of one row's terms, which bounds its error.
  float (*estimate_distances)(const float* query, Matrix rows, float* out);
  float (*estimate_products)(const float* query, Matrix rows, float* out);  // negated
  float (*estimate_scattered_distances)(const float* query, ScatteredRows rows, float* out);
  float (*estimate_scattered_products)(const float* query, ScatteredRows rows, float* out);

  // out = row - origin, which may be done in place. Returns its squared length.
  float (*centre)(const float* row, const float* origin, int32_t length, float* out);

  // out = the sum of each row times its weight. The length is a multiple of kMostLanes.
  void (*weighted_sum)(Matrix rows, const float* weights, float* out);

  // ---- Products with a strip

  // out[row * stride + column] = offsets[row] + the product of the row and the column.
  void (*multiply)(Matrix rows, const float* offsets, Strip strip, float* out, int64_t stride);

  // The strip holds points times -2.
  void (*nearest_two)(Matrix centres, const float* squared_lengths, Strip strip, NearestTwo out);

  // ---- Comparing

  // NaN is passed over.
  Extent (*extent)(const float* values, int32_t count);

  // Lowers each of `least` to its value, if that is less. The count is a multiple of kMostLanes.
  void (*keep_least)(const float* values, int32_t count, float* least);

  // Sets bit r of masks[column] unless scores[r][column] > limits[column], so NaN passes. There are
  // kMaskRows rows, and a multiple of the lanes in columns.
  void (*mask_columns)(const float* scores, int32_t columns, const float* limits, uint32_t* masks);

  // Likewise for sign * values[r] > limit.
  uint32_t (*mask_values)(const float* values, float sign, float limit);
};

// Those that this processor can run, from the portable one to the fastest.
std::vector<const Kernels*> supported_kernels();

// Each may be used only if the processor has its instructions.
extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kVnniKernels;
extern const Kernels kVbmiKernels;
extern const PqLutKernels kAvx2PqLutKernels;
extern const PqLutKernels kVbmiPqLutKernels;
extern const ScalarKernels kAvx2ScalarKernels;
extern const ScalarKernels kVnniScalarKernels;

}  // namespace gpuann::cpu
