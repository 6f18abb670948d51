// The inner loops of the fast path. They are written once, in generic.hpp, and compiled for each
// instruction set; the processor picks among them at run time.
#pragma once

#include <cstdint>
#include <vector>

namespace gpuann::cpu {

constexpr int32_t kMostLanes = 16;
constexpr int32_t kStripVectors = 3;  // SIMD vectors across a full strip
constexpr int32_t kRowStep = 8;       // rows that meet a strip come in multiples of this
constexpr int32_t kColumnRun = 2 * kMostLanes;
constexpr int32_t kMaskRows = 32;    // rows that one mask covers
constexpr int32_t kKeyedRows = 256;  // most rows that a key can name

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

// A few vectors side by side, one in each SIMD lane.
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

// kMaskRows codes of 4 or 8 bits a sub-code, back to back, and then 15 bytes that can be read.
struct CodeRun {
  const uint8_t* codes;
  int32_t code_bytes;
  int32_t bits;
  const float* terms;       // one for each row
  const uint8_t* upcoming;  // as many codes, to be fetched meanwhile
};

// For tables of bytes, in a form of the kernels' own.
struct ByteKernels {
  // Writes one sub-quantizer's entries as (entry - least) * scale, rounded down.
  void (*quantize)(const float* entries, int32_t count, float least, float scale, uint8_t* table);

  // out[row] = its term + step * the sum of the bytes that its code names, which must fit 16 bits.
  void (*sum)(const CodeRun& run, const uint8_t* table, float step, float* out);
};

struct Kernels {
  const char* name;
  int32_t lanes;             // floats in a SIMD vector
  const ByteKernels* bytes;  // null if the instruction set cannot shuffle bytes

  // ---- In double

  // out = vector - origin. The origin may be null.
  void (*widen)(const float* vector, const float* origin, int32_t length, double* out);
  void (*squared_distances)(const double* query, Matrix rows, double* out);
  void (*negated_products)(const double* query, Matrix rows, double* out);

  // The column nearest to the point, ties to the lower. The length is a multiple of kColumnRun.
  uint32_t (*nearest_column)(const float* point, Matrix columns);

  // ---- In float

  void (*scale_halves)(const uint8_t* halves, float scale, int32_t length, float* out);

  // NaN is passed over.
  Extent (*extent)(const float* values, int32_t count);

  // Each returns the most that the sizes of one row's terms add up to.
  float (*estimate_distances)(const float* query, Matrix rows, float* out);
  float (*estimate_products)(const float* query, Matrix rows, float* out);  // negated

  // out = row - origin, which may be done in place. Returns its squared length.
  float (*centre)(const float* row, const float* origin, int32_t length, float* out);

  // out = the sum of each row times its weight. The length is a multiple of kMostLanes.
  void (*weigh_rows)(Matrix rows, const float* weights, float* out);

  // out[row * stride + column] = offsets[row] + the product of the row and the column.
  void (*multiply)(Matrix rows, const float* offsets, Strip strip, float* out, int64_t stride);

  // The strip holds points times -2.
  void (*nearest_two)(Matrix centres, const float* squared_lengths, Strip strip, NearestTwo out);

  // Sets bit r of masks[column] unless scores[r][column] > limits[column], so NaN passes. There are
  // kMaskRows rows, and a multiple of the lanes in columns.
  void (*mask_columns)(const float* scores, int32_t columns, const float* limits, uint32_t* masks);

  // Likewise for sign * values[r] > limit.
  uint32_t (*mask_values)(const float* values, float sign, float limit);
};

// Those that this processor can run, from the portable one to the fastest.
std::vector<const Kernels*> supported_kernels();

// Each may be called only if the processor has its instructions.
const Kernels& portable_kernels();
const Kernels& avx2_kernels();
const Kernels& avx512_kernels();
extern const ByteKernels kAvx2ByteKernels;

}  // namespace gpuann::cpu
