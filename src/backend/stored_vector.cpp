#include "src/backend/stored_vector.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "src/base/half.hpp"
#include "src/base/linear_algebra.hpp"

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

void pack_bytes(std::span<const float> vector, uint8_t* bytes) {
  const float scale = largest_magnitude(vector) / INT8_MAX;
  std::memcpy(bytes, &scale, sizeof scale);
  for (size_t i = 0; i < round_up(vector.size(), size_t{4}); ++i) {
    bytes[sizeof scale + i] = i < vector.size() ? byte_level(vector[i], scale) : 0;
  }
}

}  // namespace

void pack_vector(std::span<const float> vector, VectorType type, uint8_t* bytes) {
  if (type == VectorType::f32) std::memcpy(bytes, vector.data(), vector.size_bytes());
  if (type == VectorType::i8) pack_bytes(vector, bytes);
  if (type != VectorType::f16) return;
  const float largest = largest_magnitude(vector);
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
  if (type == VectorType::i8) {
    const auto* levels = reinterpret_cast<const int8_t*>(bytes + sizeof scale);
    for (size_t i = 0; i < vector.size(); ++i) vector[i] = scale * static_cast<float>(levels[i]);
    return;
  }
  for (size_t i = 0; i < vector.size(); ++i) vector[i] = scale * f16_to_float(half_at(bytes, i));
}

bool is_well_packed(const uint8_t* bytes, VectorType type, int32_t components) {
  if (type == VectorType::f32) return true;
  const float scale = scale_of(bytes);
  if (type == VectorType::i8) {
    const uint8_t* levels = bytes + sizeof scale;
    return scale >= 0 &&
           std::all_of(levels + components, levels + round_up(components, 4), std::logical_not());
  }
  int exponent = 0;
  return std::isnormal(scale) && std::frexp(scale, &exponent) == 0.5F &&
         (components % 2 == 0 || half_at(bytes, components) == 0);
}

// fp16 rounds a component by at most 2^-11 of itself; this allows ten times that. A byte is off by
// half of the scale at most.
float most_packing_error(const uint8_t* bytes, VectorType type, int32_t components) {
  constexpr float kOfHalves = 0.005F;
  if (type != VectorType::i8) return kOfHalves;
  return kOfHalves +
         std::min(scale_of(bytes), 1.0F / INT8_MAX) * std::sqrt(static_cast<float>(components)) / 2;
}

}  // namespace gpuann
