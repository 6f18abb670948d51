#include "src/base/half.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

namespace gpuann {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr uint16_t kInfiniteHalf = 0x7C00;

TEST_CASE("halves have the values that IEEE 754 gives them") {
  CHECK(f16_to_float(0x0001) == 0x1p-24F);
  CHECK(f16_to_float(0x0400) == 0x1p-14F);
  CHECK(f16_to_float(0xBE00) == -1.5F);
  CHECK(f16_to_float(0x7BFF) == 65504);
  CHECK(f16_to_float(kInfiniteHalf) == kInfinity);
  CHECK(std::isnan(f16_to_float(float_to_f16(std::nanf("")))));
  CHECK(float_to_f16(65519.99F) == 0x7BFF);
  CHECK(float_to_f16(65520) == kInfiniteHalf);
  CHECK(float_to_f16(-1e30F) == 0xFC00);
  CHECK(bf16_to_float(0xBFC0) == -1.5F);
}

TEST_CASE("a float goes to the nearest half, and from midway to the even one") {
  int wrong = 0;
  for (uint16_t low = 0; low + 1 < kInfiniteHalf; ++low) {
    const float midway = (f16_to_float(low) + f16_to_float(low + 1)) / 2;
    const bool right = float_to_f16(-f16_to_float(low)) == (low | 0x8000) &&
                       float_to_f16(std::nextafter(midway, 0.0F)) == low &&
                       float_to_f16(midway) == low + low % 2 &&
                       float_to_f16(std::nextafter(midway, kInfinity)) == low + 1;
    wrong += right ? 0 : 1;
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace gpuann
