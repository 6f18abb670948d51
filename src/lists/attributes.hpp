// The attributes of some rows in host memory, on their way to or from the stores.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/backend/predicate.hpp"

namespace gpuann {

// A bit for each attribute that a row has.
constexpr uint8_t attribute_bits(int32_t attributes) { return (1U << attributes) - 1; }

struct HostAttributes {
  HostAttributes() = default;

  // All are null.
  HostAttributes(int64_t rows, int32_t attributes)
      : values(rows * attributes), nulls(attributes == 0 ? 0 : rows, attribute_bits(attributes)) {}

  Attributes view() const { return {values, nulls}; }

  void append(const Attributes& more) {
    values.insert(values.end(), more.values.begin(), more.values.end());
    nulls.insert(nulls.end(), more.nulls.begin(), more.nulls.end());
  }

  std::vector<int64_t> values;
  std::vector<uint8_t> nulls;
};

}  // namespace gpuann
