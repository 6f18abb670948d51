#include "src/backend/stored_vector.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "src/base/half.hpp"

namespace gpuann {
namespace {

float scale_of(const uint8_t* bytes) {
  float scale = 0;
  std::memcpy(&scale, bytes, sizeof scale);
  return scale;
}

constexpr size_t offset_of_half(size_t component) {
  return sizeof(float) + component * sizeof(uint16_t);
}

uint16_t half_at(const uint8_t* bytes, size_t component) {
  uint16_t half = 0;
  std::memcpy(&half, bytes + offset_of_half(component), sizeof half);
  return half;
}

}  // namespace

void pack_vector(std::span<const float> vector, VectorType type, uint8_t* bytes) {
  if (type == VectorType::f32) std::memcpy(bytes, vector.data(), vector.size_bytes());
  if (type != VectorType::f16) return;
  float largest = 0;
  for (const float x : vector) largest = std::max(largest, std::abs(x));
  const auto scale = std::bit_cast<float>(half_scale(std::bit_cast<uint32_t>(largest)));
  const float inverse = 1 / scale;  // exact, for a power of two
  std::memcpy(bytes, &scale, sizeof scale);
  for (size_t i = 0; i < round_up(vector.size(), size_t{2}); ++i) {
    const uint16_t half = i < vector.size() ? float_to_f16(vector[i] * inverse) : 0;
    std::memcpy(bytes + offset_of_half(i), &half, sizeof half);
  }
}

void unpack_vector(const uint8_t* bytes, VectorType type, std::span<float> vector) {
  if (type == VectorType::f32) {
    std::memcpy(vector.data(), bytes, vector.size_bytes());
    return;
  }
  const float scale = scale_of(bytes);
  for (size_t i = 0; i < vector.size(); ++i) vector[i] = scale * f16_to_float(half_at(bytes, i));
}

bool is_well_packed(const uint8_t* bytes, VectorType type, int32_t components) {
  if (type != VectorType::f16) return true;
  const float scale = scale_of(bytes);
  int exponent = 0;
  return std::isnormal(scale) && std::frexp(scale, &exponent) == 0.5F &&
         (components % 2 == 0 || half_at(bytes, components) == 0);
}

}  // namespace gpuann
