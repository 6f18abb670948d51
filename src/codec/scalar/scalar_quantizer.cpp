#include "src/codec/scalar/scalar_quantizer.hpp"

#include <array>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>

#include "src/backend/backend.hpp"
#include "src/base/hasher.hpp"
#include "src/base/linear_algebra.hpp"
#include "src/base/stream.hpp"

namespace gpuann {
namespace {

constexpr int32_t kLanes = 4;  // bytes of a word

template <class Number>
Number word_of(const uint8_t* code, int32_t word) {
  Number value{};
  std::memcpy(&value, code + sizeof value * word, sizeof value);
  return value;
}

// Calls use(component, y) for the components from `first` to the end of the last group.
template <class Use>
void for_each_level(const ScalarShape& shape, const uint8_t* code, int32_t first, const Use& use) {
  for (int32_t i = first / kLanes * kLanes; i < shape.groups() * shape.kGroupComponents;
       i += kLanes) {
    const int32_t group = i / shape.kGroupComponents;
    const uint32_t four = shape.levels(i % shape.kGroupComponents / kLanes, [&](int32_t word) {
      return word_of<uint32_t>(code, group * shape.bits + word);
    });
    for (int32_t lane = std::max(first - i, 0); lane < kLanes; ++lane)
      use(i + lane, static_cast<int8_t>(four >> 8 * lane));
  }
}

template <class Left, class Right>
double product_in_double(std::span<Left> left, const Right* right) {
  return std::inner_product(left.begin(), left.end(), right, 0.0, std::plus(),
                            std::multiplies<double>());
}

}  // namespace

// The grids of Max (1960) lose these shares of a normal variable's square; the scale that makes
// products unbiased turns a share e into e / (1 - e). A query in bytes adds 1 or 2% of its length.
double rounding_error(int32_t bits) {
  constexpr double kLostOfQuery = 0.00025;
  constexpr std::array kLost = {0.3634,   0.1188,  0.03744,  0.01154,
                                0.003495, 0.00104, 0.000304, 0.000088};
  return std::sqrt(kLost[bits - 1] / (1 - kLost[bits - 1]) + kLostOfQuery);
}

uint64_t ScalarQuantizer::table_bytes() const {
  return sizeof(float) * shape.components * shape.dimension;
}

// A residual is shorter than 2^65, and its z.y is at least |z| over the square root of the
// components, so s is under 2^72.
bool ScalarQuantizer::is_valid(const uint8_t* code) const {
  constexpr float kMostScale = 0x1p72F;
  bool padded = true;
  for_each_level(shape, code, shape.components,
                 [&](int32_t, int8_t level) { padded = padded && level == 0x80 >> shape.bits; });
  const auto scale = word_of<float>(code, shape.scale_word());
  const float square = squared_length(code);
  return padded && scale >= 0 && scale <= kMostScale && square >= 0 && std::isfinite(square);
}

void ScalarQuantizer::decode(const uint8_t* code, std::span<float> residual) const {
  const auto scale = word_of<float>(code, shape.scale_word());
  std::ranges::fill(residual, 0);
  for_each_level(shape, code, 0, [&](int32_t i, int8_t level) {
    if (i < shape.components) add_multiple(residual, scale * static_cast<float>(level), axis(i));
  });
}

// A distance from a query that is very near a row may be estimated below zero.
Codec::Scorer ScalarQuantizer::scorer(std::span<const float> query, std::span<const float> origin,
                                      bool inner_product) const {
  std::vector<double> vector(query.begin(), query.end());
  if (!inner_product) std::ranges::transform(vector, origin, vector.begin(), std::minus());
  const double base = inner_product ? -product_in_double(origin, vector.data())
                                    : product_in_double(std::span(vector), vector.data());
  std::vector<double> projected(round_up(shape.components, shape.kGroupComponents));
  for (int32_t i = 0; i < shape.components; ++i)
    projected[i] = product_in_double(axis(i), vector.data());
  return [this, base, projected, inner_product](const uint8_t* code) {
    double product = 0;
    for_each_level(shape, code, 0,
                   [&](int32_t i, int8_t level) { product += projected[i] * level; });
    product *= word_of<float>(code, shape.scale_word());
    if (inner_product) return base - product;
    return std::max(base + squared_length(code) - 2 * product, 0.0);
  };
}

float ScalarQuantizer::squared_length(const uint8_t* code) const {
  return word_of<float>(code, shape.length_word());
}

// The error of rounding is orthogonal to z, and has a random direction otherwise, so its product
// with b is about normal. The part of r that is dropped has no random direction: near rows share
// some of it. So b is taken to have as large a share there as r has, at the cosine that the two
// have as a whole, and a few deviations more. A hidden b may lie wholly along that part.
double ScalarQuantizer::product_error(const uint8_t* code, double length, double product,
                                      bool is_hidden) const {
  constexpr double kDeviations = 4;
  constexpr double kLeastKept = 0.01;
  int32_t levels = 0;
  for_each_level(shape, code, 0, [&](int32_t i, int8_t level) {
    levels += i < shape.components ? level * level : 0;
  });
  const double decoded = word_of<float>(code, shape.scale_word()) * std::sqrt(levels);
  const double square = squared_length(code);
  const double relative = rounding_error(shape.bits);
  const double rounded = std::sqrt(std::max(decoded * decoded - square, 0.0));  // at least
  const double error = length * kDeviations *
                       std::max(rounded, relative * decoded / std::hypot(1, relative)) /
                       std::sqrt(shape.components);
  if (shape.components == shape.dimension || length * square == 0) return error;

  const double dropped = std::max(1 - decoded * decoded / (1 + relative * relative) / square, 0.0);
  const double most = length * std::sqrt(square);
  const double cosine = std::abs(product) / most / std::max(1 - dropped, kLeastKept) +
                        kDeviations / std::sqrt(shape.dimension - shape.components);
  return error + (is_hidden ? std::sqrt(dropped) : std::min(cosine, 1.0) * dropped) * most;
}

void ScalarQuantizer::add_to(Hasher& fingerprint) const {
  fingerprint.add({GPUANN_KIND_IVF_SCALAR, shape.components, shape.bits});
  fingerprint.add(projection);
}

// The default shape is chosen so that 3 k are about enough.
int64_t ScalarQuantizer::default_rerank(int64_t k) const {
  constexpr int64_t kLeastDepth = 32;
  return std::clamp((shape.bits == 1 ? 8 : 4) * k, kLeastDepth, kMaxK);
}

int64_t ScalarQuantizer::first_rerank(int64_t k) const {
  constexpr int64_t kSpare = 9;
  const int64_t halves = shape.bits >= 4 ? 3 : shape.bits > 1 ? 6 : 8;
  return std::min(halves * k / 2 + kSpare, kMaxK);
}

double ScalarQuantizer::keep_unseen(const Ivf& ivf, std::span<float> vectors) const {
  if (shape.components == shape.dimension) return INFINITY;
  for (int32_t i = 0; i < shape.components; ++i) {
    for_each_piece(std::ssize(vectors), shape.dimension, [&](Piece piece) {
      const std::span vector = rows_of(vectors, piece);
      add_multiple(vector, -dot_product(vector, axis(i)), axis(i));
    });
  }
  return std::max<double>(most_dropped, kLeastUnseenShare * ivf.baseline.error);
}

void ScalarQuantizer::write(Writer& out) const {
  out.array(projection);
  out.array(std::vector{most_dropped});
}

// Unit rows keep every product in range. To check that they are orthogonal would take longer than
// the rest of loading, and rows that are not only make the scores wrong.
void ScalarQuantizer::check_tables() const {
  constexpr float kTolerance = 1e-3F;
  if (!(most_dropped >= 0)) corrupt("the limit on what a code drops is not a length");
  for (int32_t i = 0; i < shape.components; ++i) {
    if (!(std::abs(dot_product(axis(i), axis(i)) - 1) < kTolerance)) {
      corrupt("row ", i, " of the projection is not a unit vector");
    }
  }
}

void encode_scalars(const ScalarShape& shape, std::span<const float> residual,
                    std::span<const float> z, uint8_t* code) {
  const double square = product_in_double(z, z.data());
  const double per_step =
      square > 0 ? 1 / (shape.step() * std::sqrt(square / shape.components)) : 0;
  double product = 0;  // z.y
  for (int32_t group = 0; group < shape.groups(); ++group) {
    std::array<uint64_t, kLanes> lanes{};
    const int32_t first = group * shape.kGroupComponents;
    for (int32_t i = 0; i < std::min(shape.kGroupComponents, shape.components - first); ++i) {
      const uint32_t field = shape.field_of(static_cast<float>(z[first + i] * per_step));
      lanes[i % kLanes] |= uint64_t{field} << (i / kLanes * shape.bits);
      product += double{z[first + i]} * shape.level_of(field);
    }
    for (int32_t byte = 0; byte < kLanes * shape.bits; ++byte) {
      *code++ = static_cast<uint8_t>(lanes[byte % kLanes] >> byte / kLanes * 8);
    }
  }
  const double length = std::min<double>(product_in_double(residual, residual.data()),
                                         std::numeric_limits<float>::max());
  const std::array numbers = {static_cast<float>(square > 0 ? square / product : 0),
                              static_cast<float>(length)};
  std::memcpy(code, numbers.data(), sizeof numbers);
}

}  // namespace gpuann
