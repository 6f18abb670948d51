#include "src/table/untrusted.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "src/table/decoding.hpp"

namespace gpuann {
namespace {

template <class... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  fail(GPUANN_CORRUPT_DATA, "a row is damaged: ", parts...);
}

void check_lists(const Model& model, std::span<const int64_t> ids,
                 std::span<const uint32_t> lists) {
  for (size_t row = 0; row < ids.size(); ++row) {
    if (lists[row] < static_cast<uint32_t>(model.lists())) continue;
    damaged("id ", ids[row], " is in list ", lists[row], ", but there are ", model.lists());
  }
}

bool is_well_formed_f16(std::span<const uint8_t> stored, int32_t components) {
  float scale = 0;
  std::memcpy(&scale, stored.data(), sizeof scale);
  int exponent = 0;
  const bool power_of_two = std::isnormal(scale) && std::frexp(scale, &exponent) == 0.5F;
  const auto padding = stored.subspan(sizeof scale + sizeof(uint16_t) * components);
  return power_of_two && std::ranges::all_of(padding, [](uint8_t byte) { return byte == 0; });
}

void check_codes(const CodeShape& shape, std::span<const int64_t> ids,
                 std::span<const uint8_t> codes) {
  const int32_t last_bits = shape.subquantizers * shape.bits % 8;
  if (last_bits == 0) return;
  const auto code_bytes = static_cast<size_t>(shape.code_bytes());
  for (size_t row = 0; row < ids.size(); ++row) {
    if (codes[(row + 1) * code_bytes - 1] >> last_bits != 0) {
      damaged("the code of id ", ids[row], " has a spare bit set");
    }
  }
}

void check_vectors(const Model& model, std::span<const int64_t> ids,
                   std::span<const uint8_t> vectors, const Call& call) {
  const size_t vector_bytes = model.vector_bytes();
  std::vector<float> widened(model.stored_dimension());
  for (size_t row = 0; row < ids.size(); ++row) {
    call.checkpoint();
    const auto stored = vectors.subspan(row * vector_bytes, vector_bytes);
    if (model.vector_type == VectorType::f16 &&
        !is_well_formed_f16(stored, model.stored_dimension())) {
      damaged("the vector of id ", ids[row], " has a bad scale or bad padding");
    }
    widen_stored(model.vector_type, stored, widened);
    if (!has_finite_length(widened)) {
      damaged("the vector of id ", ids[row],
              " holds a NaN or an infinity, or its squared length overflows float");
    }
  }
}

}  // namespace

bool has_finite_length(std::span<const float> vector) {
  const auto quarter_square = [](float value) { return (0.5F * value) * (0.5F * value); };
  std::array<float, 8> sums{};  // independent, so that the compiler can use SIMD
  for (; vector.size() >= sums.size(); vector = vector.subspan(sums.size())) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += quarter_square(vector[lane]);
  }
  for (const float value : vector) sums[0] += quarter_square(value);
  return std::isfinite(std::accumulate(sums.begin(), sums.end(), 0.0F));
}

void check_encoded_rows(const Model& model, const EncodedRows& rows, std::span<const int64_t> ids,
                        const Call& call) {
  check_lists(model, ids, rows.lists);
  if (model.quantizer) check_codes(model.quantizer->shape, ids, rows.codes);
  if (model.vector_type != VectorType::none) check_vectors(model, ids, rows.vectors, call);
}

void check_unit_lengths(const Model& model, const EncodedRows& rows, std::span<const int64_t> ids,
                        const Call& call) {
  constexpr float kTolerance = 0.01F;  // of the squared length; fp16 errs by a tenth of this
  if (model.metric != Metric::cosine || model.vector_bytes() == 0 || !model.transforms.empty())
    return;
  std::vector<float> vector(model.dimension);
  for (int64_t row = 0; row < std::ssize(ids); ++row) {
    call.checkpoint();
    decode_row(model, rows, row, vector);
    const float squared = std::transform_reduce(vector.begin(), vector.end(), vector.begin(), 0.0F);
    if (std::abs(squared - 1) > kTolerance) {
      damaged("the vector of id ", ids[row], " is not normalised, as cosine needs");
    }
  }
}

}  // namespace gpuann
