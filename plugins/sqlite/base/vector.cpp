#include "plugins/sqlite/base/vector.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace gpuann::sqlite {
namespace {

static_assert(std::endian::native == std::endian::little, "blobs hold little-endian floats");

template <class Number>
Number number_at(Bytes bytes, size_t position) {
  Number number;
  std::memcpy(&number, bytes.data() + position * sizeof number, sizeof number);
  return number;
}

// Separate sums run side by side.
template <class Number, class Sum>
double sum_differences(Bytes one, Bytes other) {
  constexpr size_t kLanes = 16;
  const auto difference = [&](size_t i) {
    return std::abs(static_cast<Sum>(number_at<Number>(one, i)) - number_at<Number>(other, i));
  };
  const size_t count = one.size() / sizeof(Number);
  std::array<Sum, kLanes> sums{};
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += difference(i + lane);
  }
  for (; i < count; ++i) sums[0] += difference(i);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace

const char* name_of(Element element) {
  if (element == Element::float32) return "float32";
  return element == Element::int8 ? "int8" : "bit";
}

int64_t bits_of(Element element) {
  if (element == Element::float32) return 32;
  return element == Element::int8 ? 8 : 1;
}

void append_floats(Element element, Bytes bytes, std::vector<float>& floats) {
  if (element == Element::float32) return append_numbers(bytes, floats);
  for (const std::byte byte : bytes) {
    if (element == Element::int8) {
      floats.push_back(static_cast<int8_t>(byte));
    } else {
      for (int bit = 0; bit < 8; ++bit) floats.push_back(std::to_integer<int>(byte) >> bit & 1);
    }
  }
}

std::vector<float> floats_of(Element element, Bytes bytes) {
  std::vector<float> floats;
  append_floats(element, bytes, floats);
  return floats;
}

Blob blob_of(Element element, std::span<const float> components, std::string_view what) {
  const Bytes bytes = std::as_bytes(components);
  if (element == Element::float32) return {bytes.begin(), bytes.end()};

  const bool is_bit = element == Element::bit;
  if (is_bit && components.size() % 8 != 0) {
    refuse(what, " has ", components.size(), " dimensions, but bits need a multiple of 8");
  }
  const int least = is_bit ? 0 : INT8_MIN;
  const int most = is_bit ? 1 : INT8_MAX;
  Blob blob(components.size() * bits_of(element) / 8);
  for (size_t i = 0; i < components.size(); ++i) {
    const float component = components[i];
    if (component != std::trunc(component) || component < least || component > most) {
      refuse("component ", i, " of ", what, " must be an integer from ", least, " to ", most,
             ", for ", name_of(element));
    }
    const auto byte = static_cast<std::byte>(static_cast<int>(component));
    blob[is_bit ? i / 8 : i] |= is_bit ? byte << i % 8 : byte;
  }
  return blob;
}

double l1_distance(Element element, Bytes one, Bytes other) {
  return element == Element::int8 ? sum_differences<int8_t, int64_t>(one, other)
                                  : sum_differences<float, double>(one, other);
}

int64_t hamming_distance(Bytes one, Bytes other) {
  const size_t words = one.size() / sizeof(uint64_t);
  int64_t count = 0;
  for (size_t i = 0; i < words; ++i) {
    count += std::popcount(number_at<uint64_t>(one, i) ^ number_at<uint64_t>(other, i));
  }
  for (size_t i = words * sizeof(uint64_t); i < one.size(); ++i) {
    count += std::popcount(std::to_integer<uint8_t>(one[i] ^ other[i]));
  }
  return count;
}

}  // namespace gpuann::sqlite
