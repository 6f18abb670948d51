#include "cpu/gemm/byte_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/gemm/error_bound.hpp"

namespace gpuann::cpu {
namespace {

constexpr int32_t kWidthStep = 2 * kMostLanes;

// At least the length of a vector whose squared length was summed in float, up to kMaxDimension.
float length_above(float square, int32_t width) {
  return 1.002F * ErrorBound(width).radius(square);
}

}  // namespace

ByteMatrix::ByteMatrix(const Kernels& kernels, Points rows, const float* from)
    : kernels_(kernels),
      width_(round_up(rows.dimension, kWidthStep)),
      zeros_(width_),
      levels_(round_up(rows.count, kMaskRows) * width_),
      scales_(round_up(rows.count, kMaskRows)),
      squared_lengths_(scales_.size()) {
  std::vector<float> row(width_);
  std::vector<float> rounded(width_);
  for (int64_t i = 0; i < rows.count; ++i) {
    int8_t* levels = &levels_[i * width_];
    const auto* bytes = reinterpret_cast<const uint8_t*>(levels);
    squared_lengths_[i] = kernels.centre(rows[i], from, rows.dimension, row.data());
    scales_[i] =
        kernels.scalar->round_query(row.data(), zeros_.data(), width_, INT8_MAX, levels).step;
    kernels.scale_bytes(bytes, scales_[i], width_, rounded.data());
    const float error =
        length_above(kernels.squared_distance(row.data(), rounded.data(), width_), width_);
    most_error_ = std::max(most_error_, error);
    most_length_ = std::max(most_length_, length_above(squared_lengths_[i], width_) + error);

    // The magnitudes of the levels sum to at most their length times the root of their number.
    kernels.scale_bytes(bytes, 1, width_, rounded.data());
    const double magnitudes =
        std::sqrt(width_) *
        length_above(kernels.squared_distance(rounded.data(), zeros_.data(), width_), width_);
    most_level_ = static_cast<int32_t>(std::min<double>(most_level_, INT32_MAX / magnitudes));
  }
}

uint64_t ByteMatrix::bytes(int64_t rows, int32_t dimension) {
  return round_up(rows, kMaskRows) * (round_up(dimension, kWidthStep) + 2 * sizeof(float));
}

// A component is off by half a step and its own rounding; or by all of itself, if the step is
// subnormal.
void ByteMatrix::round(Points points, const float* from, float factor, Vectors& out) const {
  constexpr float kLeastError = INT16_MAX * std::numeric_limits<float>::min();
  std::vector<float> vector(width_);
  out.levels.resize(points.count * width_);
  out.factors.resize(points.count);
  out.most_error = 0;
  for (int64_t i = 0; i < points.count; ++i) {
    const float length =
        length_above(kernels_.centre(points[i], from, points.dimension, vector.data()), width_);
    const float step = kernels_.scalar
                           ->round_to_shorts(vector.data(), zeros_.data(), width_, most_level_,
                                             &out.levels[i * width_])
                           .step;
    const float error = std::max(0.51F * step, kLeastError) * std::sqrt(static_cast<float>(width_));
    out.factors[i] = factor * step;
    out.most_error =
        std::max(out.most_error, std::abs(factor) * (error * most_length_ + length * most_error_));
  }
}

void ByteMatrix::multiply(const Vectors& vectors, Piece rows, const float* offsets, float* out,
                          int64_t stride) const {
  kernels_.scalar->multiply_bytes(
      {&levels_[rows.start * width_], &scales_[rows.start], offsets,
       static_cast<int32_t>(rows.count), width_},
      {vectors.levels.data(), vectors.factors.data(), static_cast<int32_t>(vectors.factors.size())},
      out, stride);
}

}  // namespace gpuann::cpu
