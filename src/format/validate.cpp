#include "src/format/validate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "src/format/rows.hpp"
#include "src/format/stream.hpp"

namespace gpuann {
namespace {

// The rule for bad rows, with room to spare: a vector that was accepted must still load after it
// has been rounded to fp16, and summed in another order. A NaN or an infinity fails it too.
bool has_finite_length(std::span<const float> vector) {
  const auto quarter_square = [](float value) { return (0.5F * value) * (0.5F * value); };
  std::array<float, 8> sums{};  // independent, so that the compiler can use SIMD
  for (; vector.size() >= sums.size(); vector = vector.subspan(sums.size())) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += quarter_square(vector[lane]);
  }
  for (const float value : vector) sums[0] += quarter_square(value);
  return std::isfinite(std::accumulate(sums.begin(), sums.end(), 0.0F));
}

void check_lengths(std::span<const float> vectors, size_t dimension, const char* what) {
  for (size_t start = 0; start < vectors.size(); start += dimension) {
    if (!has_finite_length(vectors.subspan(start, dimension))) {
      corrupt("there is a NaN, an infinity or a squared length that overflows float, in ", what);
    }
  }
}

bool all_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// Gives the dimension after the transforms.
int32_t check_transforms(const std::vector<Transform>& transforms, int32_t dimension) {
  for (const Transform& transform : transforms) {
    if (transform.inputs != dimension) {
      corrupt("a transform takes ", transform.inputs, " components, and is given ", dimension);
    }
    if (transform.normalises() && (transform.outputs != dimension || !transform.bias.empty())) {
      corrupt("a normalising transform has a bias, or changes the dimension");
    }
    if (!all_finite(transform.matrix) || !all_finite(transform.bias)) {
      corrupt("there is a NaN or an infinity in a transform");
    }
    dimension = transform.outputs;
  }
  return dimension;
}

void check_quantizer(const Quantizer& quantizer, int32_t stored_dimension) {
  const int32_t dimension = check_transforms(quantizer.transforms, stored_dimension);
  if (quantizer.shape.dimension != dimension) {
    corrupt("the quantizer takes ", quantizer.shape.dimension, " components, and is given ",
            dimension);
  }
  check_lengths(quantizer.centroids, dimension, "the centroids");
  check_lengths(quantizer.codebook, quantizer.shape.width(), "the codebook");
  if (!padded_with_zeros(quantizer.codebook, quantizer.shape)) {
    corrupt("a short codeword does not end in a zero");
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
      corrupt("the code of id ", ids[row], " has a spare bit set");
    }
  }
}

void check_vectors(const Model& model, std::span<const int64_t> ids,
                   std::span<const uint8_t> vectors) {
  const size_t vector_bytes = model.vector_bytes();
  std::vector<float> widened(model.stored_dimension());
  for (size_t row = 0; row < ids.size(); ++row) {
    const auto stored = vectors.subspan(row * vector_bytes, vector_bytes);
    if (model.vector_type == VectorType::f16 &&
        !is_well_formed_f16(stored, model.stored_dimension())) {
      corrupt("the vector of id ", ids[row], " has a bad scale or bad padding");
    }
    widen_stored(model.vector_type, stored, widened);
    if (!has_finite_length(widened)) {
      corrupt("the vector of id ", ids[row],
              " holds a NaN or an infinity, or its squared length overflows float");
    }
  }
}

}  // namespace

int32_t checked(const char* what, int64_t value, int32_t low, int32_t high) {
  if (value < low || value > high) corrupt(what, " is ", value, ", not from ", low, " to ", high);
  return static_cast<int32_t>(value);
}

bool padded_with_zeros(std::span<const float> codebook, const CodeShape& shape) {
  const auto width = static_cast<size_t>(shape.width());
  for (int32_t m = 0; m < shape.subquantizers; ++m) {
    if (shape.start(m + 1) - shape.start(m) == shape.width()) continue;
    const auto codewords = codebook.subspan(width * shape.codewords() * m);
    for (int32_t j = 0; j < shape.codewords(); ++j) {
      if (codewords[(j + 1) * width - 1] != 0) return false;
    }
  }
  return true;
}

void check_model(const Model& model) {
  const int32_t stored_dimension = check_transforms(model.transforms, model.dimension);
  if (model.quantizer) {
    check_quantizer(*model.quantizer, stored_dimension);
  } else if (model.vector_type == VectorType::none) {
    corrupt("it has neither codes nor vectors");
  }
}

void check_rows(const Model& model, std::span<const int64_t> ids, std::span<const uint8_t> codes,
                std::span<const uint8_t> vectors) {
  for (const int64_t id : ids) {
    if (id < 0) corrupt("id ", id, " is negative");
  }
  if (model.quantizer) check_codes(model.quantizer->shape, ids, codes);
  if (model.vector_type != VectorType::none) check_vectors(model, ids, vectors);
}

}  // namespace gpuann
