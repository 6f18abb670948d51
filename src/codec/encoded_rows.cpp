#include "src/codec/encoded_rows.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "src/backend/spilled_code.hpp"
#include "src/backend/stored_vector.hpp"
#include "src/base/stream.hpp"

namespace gpuann {
namespace {

// ---- Decoding

bool decodes_codes(const Model& model) { return model.vector_type == VectorType::none; }

void decode_code(const Model& model, uint32_t list, const uint8_t* code, std::span<float> out) {
  const Ivf& ivf = *model.ivf;
  model.codec->decode(code, out);
  if (!ivf.by_residual) return;
  const float* centroid = &ivf.centroids[size_t{list} * ivf.dimension];
  for (int32_t i = 0; i < ivf.dimension; ++i) out[i] += centroid[i];
}

// The transpose undoes a rotation or a projection, and going forward again shows whether it did. A
// sum of d floats errs by about 2^-24 sqrt(d) of the length: squared, 6e-11 at the largest d. The
// tolerance leaves room beyond that for a matrix that is orthonormal to only three or four digits.
std::vector<float> undo(const Transform& transform, std::vector<float> y) {
  constexpr double kMostSquaredError = 1e-6;  // as a share of the squared length
  if (transform.normalises()) return y;
  for (size_t i = 0; i < transform.bias.size(); ++i) y[i] -= transform.bias[i];
  const auto row = [&](size_t i) { return &transform.matrix[i * transform.inputs]; };
  std::vector<float> x(transform.inputs);
  for (size_t i = 0; i < y.size(); ++i) {
    for (size_t j = 0; j < x.size(); ++j) x[j] += y[i] * row(i)[j];
  }
  if (transform.outputs > transform.inputs) {  // y need not be within reach, but x's image must be
    std::vector<float> back(x.size());
    for (size_t i = 0; i < y.size(); ++i) {
      y[i] = std::inner_product(x.begin(), x.end(), row(i), 0.0F);
      for (size_t j = 0; j < x.size(); ++j) back[j] += y[i] * row(i)[j];
    }
    x = std::move(back);
  }
  double error = 0;
  double length = 0;
  for (size_t i = 0; i < y.size(); ++i) {
    const double difference = std::inner_product(x.begin(), x.end(), row(i), 0.0) - y[i];
    error += difference * difference;
    length += double{y[i]} * y[i];
  }
  if (error > kMostSquaredError * length) {
    fail(GPUANN_UNAVAILABLE, "vectors cannot be read back through a transform that is no rotation");
  }
  return x;
}

void undo(const std::vector<Transform>& transforms, std::vector<float>& vector) {
  for (auto each = transforms.rbegin(); each != transforms.rend(); ++each) {
    vector = undo(*each, std::move(vector));
  }
}

// ---- Checks

template <class... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  fail(GPUANN_CORRUPT_DATA, "a row is damaged: ", parts...);
}

void check_copy(const Model& model, int64_t id, uint32_t list, const uint8_t* code) {
  if (list >= static_cast<uint32_t>(model.lists())) {
    damaged("id ", id, " is in list ", list, ", but there are ", model.lists());
  }
  if (model.codec && !model.codec->is_valid(code)) {
    damaged("the code of id ", id, " has a spare bit set, or a bad scale or length");
  }
}

void check_copies(const Model& model, std::span<const int64_t> ids, const EncodedRows& rows) {
  const size_t code_bytes = model.code_bytes();
  for (size_t row = 0; row < ids.size(); ++row) {
    const uint8_t* code = rows.codes.data() + row * code_bytes;
    check_copy(model, ids[row], rows.lists[row], code);
    if (model.copies() == 1) continue;
    const SpilledCode parts = SpilledCode::split(code, model.copy_bytes());
    check_copy(model, ids[row], parts.second_list, parts.second);
    if (parts.second_list == rows.lists[row]) {
      damaged("id ", ids[row], " has list ", parts.second_list,
              " as both its first and its second");
    }
  }
}

// A quarter of the squared length, which stays finite for a vector that only just passed as a row.
float quarter_square(std::span<const float> vector) {
  const auto term = [](float value) { return (0.5F * value) * (0.5F * value); };
  std::array<float, 8> sums{};  // independent, so that the compiler can use SIMD
  for (; vector.size() >= sums.size(); vector = vector.subspan(sums.size())) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += term(vector[lane]);
  }
  for (const float value : vector) sums[0] += term(value);
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

void check_vectors(const Model& model, std::span<const int64_t> ids,
                   std::span<const uint8_t> vectors, const Call& call) {
  const bool unit = traits_of(model.metric).normalises && model.transforms.empty();
  std::vector<float> vector(model.stored_dimension());
  for (size_t row = 0; row < ids.size(); ++row) {
    call.checkpoint();
    const uint8_t* stored = &vectors[row * model.vector_bytes()];
    if (!is_well_packed(stored, model.vector_type, model.stored_dimension())) {
      damaged("the vector of id ", ids[row], " has a bad scale or bad padding");
    }
    unpack_vector(stored, model.vector_type, vector);
    const float quarter = quarter_square(vector);
    if (!std::isfinite(quarter)) {
      damaged("the vector of id ", ids[row],
              " holds a NaN or an infinity, or its squared length overflows float");
    }
    if (unit && std::abs(2 * std::sqrt(quarter) - 1) >
                    most_packing_error(stored, model.vector_type, model.stored_dimension())) {
      damaged("the vector of id ", ids[row], " is not normalised, as cosine needs");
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

void check_ivf(const Ivf& ivf, int32_t stored_dimension) {
  const int32_t dimension = check_transforms(ivf.transforms, stored_dimension);
  if (ivf.dimension != dimension) {
    corrupt("the quantizer takes ", ivf.dimension, " components, and is given ", dimension);
  }
  check_lengths(ivf.centroids, dimension, "the centroids");
  if (!all_finite(ivf.spreads) ||
      std::ranges::any_of(ivf.spreads, [](float each) { return each < 0; })) {
    corrupt("the spread of a list is negative, a NaN or an infinity");
  }
  const auto is_baseline = [](double value, double least) {
    return value == 0 || (value >= least && std::isfinite(value));
  };
  if (!is_baseline(ivf.baseline.imbalance, 1) ||
      !is_baseline(ivf.baseline.error, std::numeric_limits<float>::min())) {
    corrupt("a baseline of its drift is too small, a NaN or an infinity");
  }
}

}  // namespace

// ---- Decoding

int32_t decoded_dimension(const Model& model) {
  return decodes_codes(model) ? model.ivf->dimension : model.stored_dimension();
}

void decode_row(const Model& model, const EncodedRows& rows, int64_t row, std::span<float> out) {
  if (decodes_codes(model)) {
    decode_code(model, rows.lists[row], &rows.codes[row * model.code_bytes()], out);
  } else {
    unpack_vector(&rows.vectors[row * model.vector_bytes()], model.vector_type, out);
  }
}

void restore_vector(const Model& model, const EncodedRows& rows, int64_t row,
                    std::span<float> out) {
  std::vector<float> vector(decoded_dimension(model));
  decode_row(model, rows, row, vector);
  if (decodes_codes(model)) undo(model.ivf->transforms, vector);
  undo(model.transforms, vector);
  std::ranges::copy(vector, out.begin());
}

// ---- Checks

void check_encoded_rows(const Model& model, const EncodedRows& rows, std::span<const int64_t> ids,
                        const Call& call) {
  check_copies(model, ids, rows);
  if (model.vector_type != VectorType::none) check_vectors(model, ids, rows.vectors, call);
}

void check_model(const Model& model) {
  const int32_t stored_dimension = check_transforms(model.transforms, model.dimension);
  if (model.ivf) {
    check_ivf(*model.ivf, stored_dimension);
    model.codec->check_tables();
  } else if (model.vector_type == VectorType::none) {
    corrupt("it has neither codes nor vectors");
  }
}

void check_lengths(std::span<const float> vectors, size_t dimension, const char* what) {
  for (size_t start = 0; start < vectors.size(); start += dimension) {
    if (!std::isfinite(quarter_square(vectors.subspan(start, dimension)))) {
      corrupt("there is a NaN, an infinity or a squared length that overflows float, in ", what);
    }
  }
}

}  // namespace gpuann
