// The two 16-bit floating-point formats, held as their bits. Narrowing rounds to nearest, ties to
// even, as the hardware does. Nothing here depends on the processor's handling of subnormals.
#pragma once

#include <bit>
#include <cstdint>

namespace gpuann {

constexpr float f16_to_float(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16U;
  const uint32_t magnitude = half & 0x7FFFU;
  uint32_t bits = (magnitude << 13U) + ((127U - 15U) << 23U);
  if (magnitude >= 0x7C00U) bits |= 0x7F800000U;  // infinity or NaN
  if (magnitude < 0x0400U) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

constexpr uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16U) & 0x8000U;
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  uint32_t half = 0;
  if (magnitude > 0x7F800000U) {  // NaN
    half = 0x7E00U;
  } else if (magnitude >= 0x47800000U) {  // from 2^16 up
    half = 0x7C00U;
  } else if (magnitude < 0x38800000U) {  // below 2^-14: adding 0.5 rounds to a multiple of 2^-24
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU;
  } else {
    const uint32_t odd = (magnitude >> 13U) & 1U;
    half = (magnitude - ((127U - 15U) << 23U) + 0xFFFU + odd) >> 13U;
  }
  return static_cast<uint16_t>(sign | half);
}

constexpr float bf16_to_float(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16U); }

}  // namespace gpuann
