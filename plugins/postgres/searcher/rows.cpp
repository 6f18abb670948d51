#include "plugins/postgres/searcher/rows.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "plugins/common/vectors.h"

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
  const auto is_small = [](float component) { return std::abs(component) < kTinyComponent; };
  const std::span all(reinterpret_cast<const float*>(vectors.data()),
                      vectors.size() / sizeof(float));
  for (size_t start = 0; start < all.size(); start += shape.dimension) {
    if (std::ranges::all_of(all.subspan(start, shape.dimension), is_small)) return true;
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

constexpr size_t kListBytes = sizeof(uint32_t);

// The vectors in the form that docs/file-format.md gives for stored ones. It may lie in `room`.
const void* as_stored(Bytes vectors, const Shape& shape, int32_t stored_type,
                      std::vector<float>& room) {
  const bool is_cosine = shape.metric == GPUANN_METRIC_COSINE;
  if (vectors.empty() ||
      (shape.type == GPUANN_TYPE_F32 && stored_type == shape.type && !is_cosine)) {
    return vectors.data();
  }
  if (stored_type != (is_cosine ? GPUANN_TYPE_F32 : shape.type)) {
    throw Failure(OUTCOME_DAMAGED, "the model is for vectors of another type");
  }
  const size_t bytes = vector_bytes(&shape);
  const size_t words = is_cosine ? shape.dimension : 1 + (shape.dimension + 1) / 2;
  room.resize(vectors.size() / bytes * words);
  for (std::span out(room); !out.empty();
       out = out.subspan(words), vectors = vectors.subspan(bytes)) {
    if (!is_cosine) {
      out[0] = 1;  // the scale of the halves
      std::memcpy(&out[1], vectors.data(), bytes);
      continue;
    }
    if (shape.type == GPUANN_TYPE_F32) {
      std::memcpy(out.data(), vectors.data(), bytes);
    } else {
      const auto* halves = reinterpret_cast<const uint16_t*>(vectors.data());
      std::transform(halves, halves + words, out.begin(), half_to_float);
    }
    plugin_to_stored_form(shape.metric, out.data(), shape.dimension);
  }
  return room.data();
}

}  // namespace

float largest_component(Bytes vectors, const Shape& shape) {
  constexpr int kHalfFractionBits = 10;
  constexpr int kHalfBias = 15;
  if (has_tiny_vector(vectors, shape)) return std::numeric_limits<float>::infinity();
  if (shape.metric != GPUANN_METRIC_INNER_PRODUCT) return 0;
  if (shape.type == GPUANN_TYPE_F32) return std::bit_cast<float>(largest_bits<uint32_t>(vectors));
  return std::ldexp(2.0F, (largest_bits<uint16_t>(vectors) >> kHalfFractionBits) - kHalfBias);
}

void put_rows(const Library& library, const Index& index, const Shape& shape, const Rows& rows) {
  if (rows.ids.empty()) return;
  if (rows.attributes.empty()) {
    return library.call(&gpuann_api::index_upsert, index.get(), rows.vectors.data(), shape.type,
                        rows.ids.size(), rows.ids.data(), nullptr, nullptr);
  }
  const SplitAttributes attributes(rows);
  library.call(&gpuann_api::index_add_with_attributes, index.get(), rows.vectors.data(), shape.type,
               rows.ids.size(), rows.ids.data(), attributes.values.data(), attributes.nulls.data(),
               GPUANN_ON, nullptr, nullptr);
}

void put_coded_rows(const Library& library, const Index& index, const Shape& shape,
                    int32_t stored_type, const Rows& rows, std::vector<uint8_t>& code_room) {
  const size_t count = rows.ids.size();
  if (count == 0) return;
  const size_t bytes = rows.codes.size() / count - kListBytes;
  std::vector<uint32_t> lists(count);
  code_room.resize(std::max(code_room.size(), count * bytes));
  const std::span codes(code_room);
  for (size_t row = 0; row < count; ++row) {
    const std::byte* record = &rows.codes[row * (kListBytes + bytes)];
    std::memcpy(&lists[row], record, kListBytes);
    std::memcpy(&codes[row * bytes], record + kListBytes, bytes);
  }
  std::vector<float> room;
  const auto* stored =
      static_cast<const uint8_t*>(as_stored(rows.vectors, shape, stored_type, room));
  if (rows.attributes.empty()) {
    return library.call(&gpuann_api::index_add_encoded, index.get(), lists.data(), codes.data(),
                        stored, count, rows.ids.data(), GPUANN_ON, nullptr);
  }
  const SplitAttributes attributes(rows);
  library.call(&gpuann_api::index_add_encoded_checked, index.get(),
               library.index_info(index).model_fingerprint, lists.data(), codes.data(), stored,
               count, rows.ids.data(), attributes.values.data(), attributes.nulls.data(), GPUANN_ON,
               nullptr, nullptr);
}

size_t code_bytes(const Library& library, const Index& index) {
  const size_t bytes = library.index_info(index).code_bytes;
  return bytes != 0 ? kListBytes + bytes : 0;
}

std::vector<std::byte> encode(const Library& library, const Index& index, const Shape& shape,
                              Bytes vectors, const gpuann_call_options& call) {
  const size_t count = vectors.size() / vector_bytes(&shape);
  const size_t bytes = library.index_info(index).code_bytes;
  std::vector<uint32_t> lists(count);
  std::vector<uint8_t> codes(count * bytes);
  library.call(&gpuann_api::index_encode, index.get(), vectors.data(), shape.type, count,
               lists.data(), codes.data(), nullptr, &call);
  std::vector<std::byte> records(count * (kListBytes + bytes));
  for (size_t row = 0; row < count; ++row) {
    std::byte* record = &records[row * (kListBytes + bytes)];
    std::memcpy(record, &lists[row], kListBytes);
    std::memcpy(record + kListBytes, &codes[row * bytes], bytes);
  }
  return records;
}

}  // namespace searcher
