// Loops over runs of floats of one length, four at a time, which every processor can do.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace gpuann {

using Four = float __attribute__((vector_size(16)));

inline Four load_four(const float* from) {
  Four four;
  std::memcpy(&four, from, sizeof four);
  return four;
}

inline void store_four(float* to, Four four) { std::memcpy(to, &four, sizeof four); }

inline float dot(std::span<const float> a, const float* b) {
  Four even{};
  Four odd{};
  size_t i = 0;
  for (; i + 8 <= a.size(); i += 8) {
    even += load_four(&a[i]) * load_four(b + i);
    odd += load_four(&a[i + 4]) * load_four(b + i + 4);
  }
  even += odd;
  float sum = (even[0] + even[1]) + (even[2] + even[3]);
  for (; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

// sums += factor * values
inline void add_scaled(std::span<float> sums, float factor, const float* values) {
  const size_t in_fours = sums.size() / 4 * 4;
  for (size_t i = 0; i < in_fours; i += 4) {
    store_four(&sums[i], load_four(&sums[i]) + factor * load_four(values + i));
  }
  for (size_t i = in_fours; i < sums.size(); ++i) sums[i] += factor * values[i];
}

}  // namespace gpuann
