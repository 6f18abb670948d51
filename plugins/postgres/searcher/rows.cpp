#include "plugins/postgres/searcher/rows.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace searcher {
namespace {

// Without their signs, floating-point numbers ascend as their bits do.
template <class Bits>
Bits largest_bits(Bytes numbers) {
  constexpr Bits kAllButSign = std::numeric_limits<Bits>::max() >> 1;
  Bits largest = 0;
  for (size_t start = 0; start < numbers.size(); start += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &numbers[start], sizeof bits);
    largest = std::max<Bits>(largest, bits & kAllButSign);
  }
  return largest;
}

bool has_tiny_vector(Bytes vectors, const Shape& shape) {
  if (shape.metric != GPUANN_METRIC_COSINE || shape.type != GPUANN_TYPE_F32) return false;
  const size_t bytes = vector_bytes(&shape);
  for (size_t start = 0; start < vectors.size(); start += bytes) {
    const auto largest = largest_bits<uint32_t>(vectors.subspan(start, bytes));
    if (std::bit_cast<float>(largest) < kTinyComponent) return true;
  }
  return false;
}

struct SplitAttributes {
  explicit SplitAttributes(const Rows& rows) {
    const size_t width = rows.attributes.size() / rows.ids.size();
    for (auto rest = rows.attributes; !rest.empty(); rest = rest.subspan(width)) {
      nulls.push_back(static_cast<uint8_t>(rest.front()));
      values.insert(values.end(), rest.data() + 1, rest.data() + width);
    }
  }

  std::vector<uint8_t> nulls;
  std::vector<int64_t> values;
};

}  // namespace

float largest_component(Bytes vectors, const Shape& shape) {
  constexpr int kHalfFractionBits = 10;
  constexpr int kHalfBias = 15;
  if (has_tiny_vector(vectors, shape)) return std::numeric_limits<float>::infinity();
  if (shape.type == GPUANN_TYPE_F32) return std::bit_cast<float>(largest_bits<uint32_t>(vectors));
  return std::ldexp(2.0F, (largest_bits<uint16_t>(vectors) >> kHalfFractionBits) - kHalfBias);
}

void put_rows(const Library& library, gpuann_index* index, const Shape& shape, const Rows& rows) {
  if (rows.ids.empty()) return;
  if (rows.attributes.empty()) {
    return library.call(&gpuann_api::index_upsert, index, rows.vectors.data(), shape.type,
                        rows.ids.size(), rows.ids.data(), nullptr, nullptr);
  }
  const SplitAttributes attributes(rows);
  library.call(&gpuann_api::index_add_with_attributes, index, rows.vectors.data(), shape.type,
               rows.ids.size(), rows.ids.data(), attributes.values.data(), attributes.nulls.data(),
               GPUANN_ON, nullptr, nullptr);
}

}  // namespace searcher
