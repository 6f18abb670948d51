#include "cpu/gemm/panel.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "cpu/gemm/openblas.hpp"
#include "cpu/simd/target.hpp"

namespace gpuann::cpu {
namespace {

using Four = float __attribute__((vector_size(16)));

Four load(const float* from) {
  Four four;
  std::memcpy(&four, from, sizeof four);
  return four;
}

Four low_pairs(Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; }
Four high_pairs(Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; }

using FourVectors = std::array<const float*, 4>;

// out[component * stride + i] = factor * (vectors[i] - origin)[component]. Fetches the next four.
void transpose_four(FourVectors vectors, const FourVectors& next, const float* origin, float factor,
                    int32_t dimension, float* out, int64_t stride) {
  int32_t i = 0;
  for (; i + 4 <= dimension; i += 4) {
    __builtin_prefetch(next[i / 4 % 4] + i);
    const auto part = [&](int v) { return (load(vectors[v] + i) - load(origin + i)) * factor; };
    const Four low02 = low_pairs(part(0), part(2));
    const Four low13 = low_pairs(part(1), part(3));
    const Four high02 = high_pairs(part(0), part(2));
    const Four high13 = high_pairs(part(1), part(3));
    const Four turned[4] = {low_pairs(low02, low13), high_pairs(low02, low13),
                            low_pairs(high02, high13), high_pairs(high02, high13)};
    GPUANN_UNROLL
    for (int j = 0; j < 4; ++j) std::memcpy(out + (i + j) * stride, &turned[j], sizeof(Four));
  }
  for (; i < dimension; ++i) {
    for (int v = 0; v < 4; ++v) out[i * stride + v] = (vectors[v][i] - origin[i]) * factor;
  }
}

}  // namespace

Aligned<float> transpose(const Codebook& codebook, int64_t columns) {
  Aligned<float> transposed(codebook.shape.dimension * columns, kInfinity);
  for (int32_t m = 0; m < codebook.shape.subquantizers; ++m) {
    float* out = &transposed[codebook.shape.start(m) * columns];
    const int32_t length = codebook.length(m);
    for (int32_t centre = 0; centre < codebook.count; ++centre) {
      const float* values = codebook.at(m, centre);
      for (int32_t i = 0; i < length; ++i) out[i * columns + centre] = values[i];
    }
  }
  return transposed;
}

void Panel::fill(std::span<const float* const> vectors, const float* origin, float factor,
                 Multiplier multiplier) {
  const auto count = static_cast<int32_t>(vectors.size());
  multiplier_ = multiplier;
  columns_ = round_up(count, kernels_.lanes);
  strip_columns_ = multiplier == Multiplier::simd ? kStripVectors * kernels_.lanes : columns_;
  values_.resize(std::max(values_.size(), static_cast<size_t>(columns_) * dimension_));
  const auto vector = [&](int32_t column) { return vectors[std::min(column, count - 1)]; };
  const auto four = [&](int32_t c) {
    return FourVectors{vector(c), vector(c + 1), vector(c + 2), vector(c + 3)};
  };
  for (int32_t first = 0; first < columns_; first += strip_columns_) {
    const int32_t width = strip(first, 0).columns;
    for (int32_t c = first; c < first + width; c += 4) {
      transpose_four(four(c), four(c + 4), origin, factor, dimension_,
                     &values_[int64_t{first} * dimension_ + c - first], width);
    }
  }
}

Strip Panel::strip(int32_t column, int32_t component) const {
  const int32_t width = std::min(strip_columns_, columns_ - column);
  return {&values_[int64_t{column} * dimension_ + int64_t{component} * width], width};
}

void Panel::multiply(Matrix rows, const float* offsets, float* out) const {
  if (multiplier_ == Multiplier::openblas) {
    for (int64_t row = 0; row < rows.rows; ++row) {
      std::fill_n(out + row * columns_, columns_, offsets[row]);
    }
    openblas_add_product(rows, values_.data(), columns_, out);
    return;
  }
  for (int32_t column = 0; column < columns_; column += strip_columns_) {
    kernels_.multiply(rows, offsets, strip(column, 0), out + column, columns_);
  }
}

// OpenBLAS is not used: its order of summation depends on the shape of the whole product, so a row
// would be encoded differently in another batch.
void transform_points(const Kernels& kernels, const Transform& transform, Points points,
                      float* out) {
  const int32_t inputs = transform.inputs;
  std::vector<const float*> vectors(points.count);
  for (int64_t i = 0; i < points.count; ++i) vectors[i] = points[i];
  Panel panel(kernels, inputs);
  panel.fill(vectors, std::vector<float>(inputs).data(), 1, Multiplier::simd);

  std::vector<float> bias = transform.bias;
  bias.resize(round_up(transform.outputs, kRowStep));
  std::vector<float> last_rows;  // of the matrix, if they need padding
  std::vector<float> products(static_cast<size_t>(kRowStep) * panel.columns());
  for_each_piece(transform.outputs, kRowStep, [&](Piece outputs) {
    const float* rows = &transform.matrix[outputs.start * inputs];
    if (outputs.count < kRowStep) {
      last_rows.resize(static_cast<size_t>(kRowStep) * inputs);
      std::copy_n(rows, outputs.count * inputs, last_rows.begin());
      rows = last_rows.data();
    }
    panel.multiply({rows, inputs, kRowStep, inputs}, &bias[outputs.start], products.data());
    for (int64_t point = 0; point < points.count; ++point) {
      for (int64_t i = 0; i < outputs.count; ++i) {
        out[point * transform.outputs + outputs.start + i] = products[i * panel.columns() + point];
      }
    }
  });
}

}  // namespace gpuann::cpu
