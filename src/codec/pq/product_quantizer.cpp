#include "src/codec/pq/product_quantizer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/base/hasher.hpp"
#include "src/base/pieces.hpp"
#include "src/base/stream.hpp"
#include "src/codec/encoded_rows.hpp"

namespace gpuann {
namespace {

std::span<const float> codewords_of(const ProductQuantizer& pq, int32_t m) {
  return rows_of(std::span(pq.codebook), {m, 1}, int64_t{pq.shape.codewords()} * pq.shape.width());
}

// Of each component, over the codewords.
std::vector<double> codeword_variances(const ProductQuantizer& pq) {
  const PqShape& shape = pq.shape;
  std::vector<double> variances;
  for (int32_t m = 0; m < shape.subquantizers; ++m) {
    const std::span codewords = codewords_of(pq, m);
    for (int32_t i = 0; i < shape.start(m + 1) - shape.start(m); ++i) {
      double sum = 0;
      double squares = 0;
      for (size_t at = i; at < codewords.size(); at += shape.width())
        sum += codewords[at], squares += double{codewords[at]} * codewords[at];
      variances.push_back((squares - sum * sum / shape.codewords()) / shape.codewords());
    }
  }
  return variances;
}

// Half the usual distance from a codeword to the next, squared. k-means would have split the cells
// along any component that had more variance than that.
double squared_cell_radius(const ProductQuantizer& pq, int32_t m) {
  constexpr size_t kTried = 8;
  const std::span codewords = codewords_of(pq, m);
  const size_t width = pq.shape.width();
  double sum = 0;
  for (size_t one = 0; one < codewords.size(); one += codewords.size() / kTried) {
    double nearest = INFINITY;
    for (size_t other = 0; other < codewords.size(); other += width) {
      double square = 0;
      for (size_t i = 0; i < width; ++i)
        square += std::pow(double{codewords[one + i]} - codewords[other + i], 2);
      if (other != one) nearest = std::min(nearest, square);
    }
    sum += nearest;
  }
  return sum / kTried / 4;
}

}  // namespace

uint64_t ProductQuantizer::table_bytes() const {
  return sizeof(float) * shape.subquantizers * shape.codewords() * shape.width();
}

bool ProductQuantizer::is_valid(const uint8_t* code) const {
  const int32_t last_bits = shape.subquantizers * shape.bits % 8;
  return last_bits == 0 || code[code_bytes() - 1] >> last_bits == 0;
}

void ProductQuantizer::decode(const uint8_t* code, std::span<float> residual) const {
  for (int32_t m = 0; m < shape.subquantizers; ++m) {
    const size_t number = static_cast<size_t>(m) * shape.codewords() + shape.subcode(code, m);
    std::copy_n(&codebook[number * shape.width()], shape.start(m + 1) - shape.start(m),
                &residual[shape.start(m)]);
  }
}

void ProductQuantizer::add_to(Hasher& fingerprint) const {
  fingerprint.add({GPUANN_KIND_IVF_PQ, shape.subquantizers, shape.bits});
  fingerprint.add(codebook);
}

// From 4 k, where codes have 4 bits a component, to 16 k at 1 bit.
int64_t ProductQuantizer::default_rerank(int64_t k) const {
  constexpr int64_t kLeastDepth = 32;
  const double bits_per_component = 1.0 * shape.subquantizers * shape.bits / shape.dimension;
  const int64_t multiple = std::clamp<int64_t>(std::lround(16 / bits_per_component), 4, 16);
  return std::clamp(multiple * k, kLeastDepth, kMaxK);
}

int64_t ProductQuantizer::first_rerank(int64_t k) const {
  constexpr int64_t kLeastDepth = 40;
  return std::min(std::max({3 * k, default_rerank(k) / 2, kLeastDepth}), kMaxK);
}

// A component is unseen if neither codewords nor centroids vary along it.
double ProductQuantizer::keep_unseen(const Ivf& ivf, std::span<float> vectors) const {
  constexpr double kMostShareOfUsualVariance = 0.02;
  constexpr double kMargin = 3;
  const std::vector<double> of_codewords = codeword_variances(*this);
  const std::vector<double> of_centroids = spread_of_centroids(ivf).variance;
  const double whole = std::reduce(of_codewords.begin(), of_codewords.end());
  double most = kLeastUnseenShare * whole;
  bool sees_all = true;
  for (int32_t m = 0; m < shape.subquantizers; ++m) {
    int32_t unseen = 0;
    for (int32_t i = shape.start(m); i < shape.start(m + 1); ++i) {
      const double variance = of_codewords[i] + of_centroids[i];
      if (variance < kMostShareOfUsualVariance * whole / shape.dimension) {
        ++unseen;
        most += kMargin * variance;
      } else {
        for (size_t at = i; at < vectors.size(); at += shape.dimension) vectors[at] = 0;
      }
    }
    if (unseen != 0) most += kMargin * unseen * squared_cell_radius(*this, m), sees_all = false;
  }
  return sees_all ? INFINITY : most;
}

void ProductQuantizer::write(Writer& out) const { out.array(codebook); }

void ProductQuantizer::check_tables() const {
  check_lengths(codebook, shape.width(), "the codebook");
  if (!padded_with_zeros(codebook, shape)) corrupt("a short codeword does not end in a zero");
}

bool padded_with_zeros(std::span<const float> codebook, const PqShape& shape) {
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

}  // namespace gpuann
