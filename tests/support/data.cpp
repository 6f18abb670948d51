#include "tests/support/data.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

namespace gpuann::test {
namespace {

constexpr float kLargestHalf = 65504;
constexpr int kLowestHalfExponent = -14;

float round_to_digits(float value, int digits, int lowest_exponent) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int unit = std::max(std::ilogb(value), lowest_exponent) - (digits - 1);
  return std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
}

float round_to_type(float value, int32_t type) {
  switch (type) {
    case GPUANN_TYPE_F16:
      return round_to_digits(std::clamp(value, -kLargestHalf, kLargestHalf), 11,
                             kLowestHalfExponent);
    case GPUANN_TYPE_BF16:
      return round_to_digits(value, 8, -126);
    case GPUANN_TYPE_U8:
      return std::clamp(std::nearbyint(value), 0.0F, 255.0F);
    case GPUANN_TYPE_I8:
      return std::clamp(std::nearbyint(value), -128.0F, 127.0F);
    default:
      return value;
  }
}

uint32_t half_bits(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000U : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7E00U : 0x7C00U);
  const int exponent = std::max(std::ilogb(value), kLowestHalfExponent);
  // The leading one of a normal number carries into the exponent's field.
  const auto significand = static_cast<uint32_t>(std::ldexp(std::abs(value), 10 - exponent));
  return sign | ((static_cast<uint32_t>(exponent - kLowestHalfExponent) << 10U) + significand);
}

uint32_t element_bits(float value, int32_t type) {
  if (type == GPUANN_TYPE_F32) return std::bit_cast<uint32_t>(value);
  if (type == GPUANN_TYPE_BF16) return std::bit_cast<uint32_t>(value) >> 16U;
  if (type == GPUANN_TYPE_F16) return half_bits(value);
  return static_cast<uint32_t>(static_cast<int32_t>(value));
}

}  // namespace

// SplitMix64.
uint64_t Random::bits() {
  state_ += 0x9E3779B97F4A7C15U;
  uint64_t mixed = (state_ ^ (state_ >> 30U)) * 0xBF58476D1CE4E5B9U;
  mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EBU;
  return mixed ^ (mixed >> 31U);
}

int64_t Random::below(int64_t bound) {
  return static_cast<int64_t>(bits() % static_cast<uint64_t>(bound));
}

float Random::uniform() { return static_cast<float>(bits() >> 40U) * 0x1p-24F; }

float Random::normal() {
  float sum = -2;
  for (int i = 0; i < 4; ++i) sum += uniform();
  return sum * std::numbers::sqrt3_v<float>;
}

Matrix Matrix::slice(int64_t first, int64_t count) const { return gather(sequence(count, first)); }

Matrix Matrix::gather(const Ids& row_numbers) const {
  Matrix chosen{std::ssize(row_numbers), dimension, {}, type};
  for (const int64_t i : row_numbers) {
    chosen.values.insert(chosen.values.end(), row(i).begin(), row(i).end());
  }
  return chosen;
}

void Matrix::append(const Matrix& more) {
  values.insert(values.end(), more.values.begin(), more.values.end());
  rows += more.rows;
}

Bytes Matrix::encoded() const {
  static_assert(std::endian::native == std::endian::little);
  const size_t width = element_bytes(type);
  Bytes bytes(values.size() * width);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint32_t bits = element_bits(values[i], type);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return bytes;
}

size_t element_bytes(int32_t type) {
  if (type == GPUANN_TYPE_F32) return 4;
  return type == GPUANN_TYPE_F16 || type == GPUANN_TYPE_BF16 ? 2 : 1;
}

Matrix filled(int64_t rows, int32_t dimension, float value) {
  return {rows, dimension, Floats(rows * dimension, value)};
}

Matrix uniform(int64_t rows, int32_t dimension, uint64_t seed) {
  Random random(seed);
  Matrix matrix = filled(rows, dimension, 0);
  for (float& value : matrix.values) value = random.uniform();
  return matrix;
}

Matrix normal(int64_t rows, int32_t dimension, uint64_t seed) {
  Random random(seed);
  Matrix matrix = filled(rows, dimension, 0);
  for (float& value : matrix.values) value = random.normal();
  return matrix;
}

Matrix clustered(int64_t rows, int32_t dimension, uint64_t seed, int64_t clusters, float spread) {
  constexpr uint64_t kCentreSeed = 0xC3A7E5;
  const Matrix centres = normal(clusters, dimension, kCentreSeed);
  Matrix matrix = scaled(normal(rows, dimension, seed), spread);
  for (size_t i = 0; i < matrix.values.size(); ++i) {
    matrix.values[i] += centres.values[i % centres.values.size()];
  }
  return matrix;
}

Matrix scaled(Matrix matrix, float scale, float offset) {
  for (float& value : matrix.values) value = value * scale + offset;
  return matrix;
}

Matrix as_type(Matrix matrix, int32_t type) {
  for (float& value : matrix.values) value = round_to_type(value, type);
  matrix.type = type;
  return matrix;
}

Matrix fitted_to(const Matrix& matrix, int32_t type) {
  if (element_bytes(type) > 1) return as_type(matrix, type);
  return as_type(scaled(matrix, 40, type == GPUANN_TYPE_U8 ? 128 : 0), type);
}

Ids sequence(int64_t count, int64_t first, int64_t step) {
  Ids ids(count);
  for (int64_t i = 0; i < count; ++i) ids[i] = first + i * step;
  return ids;
}

Ids shuffled(Ids ids, uint64_t seed) {
  Random random(seed);
  for (int64_t i = std::ssize(ids) - 1; i > 0; --i) std::swap(ids[i], ids[random.below(i + 1)]);
  return ids;
}

Ids sorted(Ids ids) {
  std::sort(ids.begin(), ids.end());
  return ids;
}

Ids without(const Ids& ids, const Ids& unwanted) {
  const Ids ordered = sorted(unwanted);
  Ids kept = ids;
  std::erase_if(kept, [&](int64_t id) { return std::ranges::binary_search(ordered, id); });
  return kept;
}

}  // namespace gpuann::test
