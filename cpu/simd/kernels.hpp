// The inner loops of the fast engine. They are written once, in float_kernels.hpp and
// pq_lut_kernels.hpp, and compiled for each instruction set; the processor picks among them at run
// time.
#pragma once

#include <cstdint>
#include <vector>

namespace gpuann::cpu {

constexpr int32_t kMostLanes = 16;
constexpr int32_t kMostBytes = 4 * kMostLanes;  // in a SIMD vector
constexpr int32_t kStripVectors = 3;            // SIMD vectors across a full strip
constexpr int32_t kRowStep = 8;                 // rows that meet a strip come in multiples of this
constexpr int32_t kColumnRun = 2 * kMostLanes;
constexpr int32_t kMaskRows = 32;    // rows that one mask covers
constexpr int32_t kKeyedRows = 256;  // most rows that a key of NearestTwo can name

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

struct Kernels {
  const char* name;
  int32_t lanes;               // floats in a SIMD vector
  const PqLutKernels* pq_lut;  // null if the instruction set cannot shuffle bytes

  // ---- In double

  // out = vector - origin. The origin may be null.
  void (*widen)(const float* vector, const float* origin, int32_t length, double* out);
  void (*squared_distances)(const double* query, Matrix rows, double* out);
  void (*negated_products)(const double* query, Matrix rows, double* out);

  // The column nearest to the point, ties to the lower. The length is a multiple of kColumnRun.
  uint32_t (*nearest_column)(const float* point, Matrix columns);

  // ---- Rows of floats

  void (*scale_halves)(const uint8_t* halves, float scale, int32_t length, float* out);

  // Each returns the largest sum of the magnitudes of one row's terms, which bounds its error.
  float (*estimate_distances)(const float* query, Matrix rows, float* out);
  float (*estimate_products)(const float* query, Matrix rows, float* out);  // negated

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
extern const Kernels kVbmiKernels;
extern const PqLutKernels kAvx2PqLutKernels;
extern const PqLutKernels kVbmiPqLutKernels;

}  // namespace gpuann::cpu
