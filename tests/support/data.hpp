// Seeded test data. It is the same with every compiler and standard library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <vector>

#include "gpuann.h"

namespace gpuann::test {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr uint64_t kMiB = uint64_t{1} << 20U;

constexpr std::initializer_list<int32_t> kMetrics = {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT,
                                                     GPUANN_METRIC_COSINE};
constexpr std::initializer_list<int32_t> kTypes = {
    GPUANN_TYPE_F32, GPUANN_TYPE_F16, GPUANN_TYPE_BF16, GPUANN_TYPE_U8, GPUANN_TYPE_I8};

using Ids = std::vector<int64_t>;
using Floats = std::vector<float>;
using Bytes = std::vector<uint8_t>;

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits();
  int64_t below(int64_t bound);
  float uniform();  // in [0, 1)
  float normal();   // bell-shaped, with mean 0 and variance 1

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

 private:
  uint64_t state_;
};

// Vectors, one a row. The values are floats that `type` holds exactly.
struct Matrix {
  int64_t rows = 0;
  int32_t dimension = 0;
  Floats values;
  int32_t type = GPUANN_TYPE_F32;  // in which they are passed to the library

  std::span<float> row(int64_t i) { return std::span(values).subspan(i * dimension, dimension); }
  std::span<const float> row(int64_t i) const {
    return std::span(values).subspan(i * dimension, dimension);
  }

  Matrix slice(int64_t first, int64_t count) const;
  Matrix gather(const Ids& row_numbers) const;
  void append(const Matrix& more);
  Bytes encoded() const;
};

size_t element_bytes(int32_t type);

Matrix filled(int64_t rows, int32_t dimension, float value);
Matrix uniform(int64_t rows, int32_t dimension, uint64_t seed);  // in [0, 1)
Matrix normal(int64_t rows, int32_t dimension, uint64_t seed);

// Row i lies around centre i % clusters, with deviation `spread`. The centres have deviation 1,
// and do not depend on the seed, so that another seed gives queries of the same distribution.
Matrix clustered(int64_t rows, int32_t dimension, uint64_t seed, int64_t clusters = 20,
                 float spread = 0.5F);

// Each value times `scale`, plus `offset`.
Matrix scaled(Matrix matrix, float scale, float offset = 0);

// Rounds and clamps each value to the type.
Matrix as_type(Matrix matrix, int32_t type);

// The same, after data of deviation about 1 is spread over the range of an integer type.
Matrix fitted_to(const Matrix& matrix, int32_t type);

Ids sequence(int64_t count, int64_t first = 0, int64_t step = 1);
Ids shuffled(Ids ids, uint64_t seed);
Ids sorted(Ids ids);
Ids without(const Ids& ids, const Ids& unwanted);

}  // namespace gpuann::test
