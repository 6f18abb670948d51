// Vectors as blobs hold them, and the distances that the plugin itself computes.
#pragma once

#include <cstring>
#include <vector>

#include "gpuann.h"
#include "plugins/sqlite/base/statement.hpp"

namespace gpuann::sqlite {

// The numbers are the subtypes with which sqlite-vec marks such blobs.
enum class Element : unsigned { float32 = 223, bit = 224, int8 = 225 };

// Beside the GPUANN_METRIC_*. The library has neither.
constexpr int32_t kMetricL1 = -1;
constexpr int32_t kMetricHamming = -2;

const char* name_of(Element element);
int64_t bits_of(Element element);

// Little-endian. Bit i is bit i % 8 of byte i / 8.
using Blob = std::vector<std::byte>;

template <class Number>
void append_numbers(Bytes bytes, std::vector<Number>& numbers) {
  const size_t start = numbers.size();
  numbers.resize(start + bytes.size() / sizeof(Number));
  if (!bytes.empty()) std::memcpy(numbers.data() + start, bytes.data(), bytes.size());
}

void append_floats(Element element, Bytes bytes, std::vector<float>& floats);
std::vector<float> floats_of(Element element, Bytes bytes);

// Refuses components that the element cannot hold. Errors call the vector `what`.
Blob blob_of(Element element, std::span<const float> components, std::string_view what);

// Of two vectors of one size. L1 is not of bits.
double l1_distance(Element element, Bytes one, Bytes other);
int64_t hamming_distance(Bytes one, Bytes other);

}  // namespace gpuann::sqlite
