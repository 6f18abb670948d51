// Everything that defines an index apart from its rows. It lives on the host, and does not change
// once a Store has been made from it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "gpuann.h"
#include "src/base/integers.hpp"

namespace gpuann {

class Hasher;
class Writer;

enum class Metric : uint8_t {
  l2 = GPUANN_METRIC_L2,
  inner_product = GPUANN_METRIC_INNER_PRODUCT,
  cosine = GPUANN_METRIC_COSINE,
};

// Back ends compute one of two scores, for which lower is better: the squared distance, or minus
// the inner product. This is how a metric comes down to one of them.
struct MetricTraits {
  bool inner_product;
  bool normalises;        // rows and queries, before anything else
  float distance_factor;  // from the score to what is reported
};

constexpr MetricTraits traits_of(Metric metric) {
  switch (metric) {
    case Metric::inner_product:
      return {.inner_product = true, .normalises = false, .distance_factor = -1};
    case Metric::cosine:
      return {.inner_product = false, .normalises = true, .distance_factor = 0.5F};
    case Metric::l2:
      break;
  }
  return {.inner_product = false, .normalises = false, .distance_factor = 1};
}

// y = matrix x + bias. With no matrix, y = x / |x|, and zero stays zero.
struct Transform {
  int32_t inputs = 0;
  int32_t outputs = 0;
  std::vector<float> matrix;  // [outputs][inputs]
  std::vector<float> bias;    // [outputs], or empty

  bool normalises() const { return matrix.empty(); }
};

// A cut of the components into runs of nearly equal length, each with a quantizer of its own.
struct Subspaces {
  int32_t dimension = 0;
  int32_t subquantizers = 0;

  // Sub-quantizer m covers the components from start(m) to before start(m + 1). Where they are
  // fewer than width(), its centres end in a zero.
  constexpr int32_t start(int32_t m) const { return m * dimension / subquantizers; }
  constexpr int32_t width() const { return ceil_div(dimension, subquantizers); }
};

// The coarse quantizer of an inverted file (IVF). A row belongs to the list whose centroid is
// nearest by L2, ties to the lower list, and its code is of its residual from the list's origin.
struct Ivf {
  std::vector<Transform> transforms;  // from the stored vector to the one that is encoded
  int32_t dimension = 0;              // after them
  int32_t lists = 0;
  std::vector<float> centroids;  // [lists][dimension]
  std::vector<float> spreads;    // [lists], or empty: mean squared distance from the centroid

  // What rows like those of training give, for src/ivf/drift.hpp; 0 if that is not known.
  // Retraining may raise it until the index takes the model; its stores then keep the stricter
  // blind spots.
  struct Baseline {
    double imbalance = 0;
    double error = 0;
  };
  Baseline baseline;

  // Spilling: each row has a second copy of its code, in the list that is likeliest to be probed
  // when its own is not. With r and r' its residuals from the two, that is the one with the least
  // |r'|^2 + (r'.r)^2 / |r|^2, of the kSpillCandidates nearest lists (Sun et al., "SOAR: improved
  // indexing for approximate nearest neighbor search", 2023). It needs two lists or more.
  static constexpr int32_t kSpillCandidates = 16;
  bool spills = false;

  // A query probes the non-empty lists with the best centroids, ties to the lower list.
  bool probes_by_product = false;  // best by inner product; otherwise by L2
  bool by_residual = true;         // a list's origin is its centroid; otherwise it is zero

  // By inner product a list's best row is far better than its mean, the more so the wider the list.
  // So a query q ranks lists by an optimistic score (as in Bruch, Krishnan and Nardini, "Optimistic
  // query routing in clustering-based approximate maximum inner product search", 2024): the product
  // of (q, |q|) with these [lists][dimension + 1]. Empty if the centroids serve as they are.
  std::vector<float> optimistic_centroids() const;
  bool is_optimistic() const { return probes_by_product && !spreads.empty(); }
  int32_t probing_dimension() const { return dimension + (is_optimistic() ? 1 : 0); }
};

// Of each component, over some hundreds of them.
struct CentroidSpread {
  std::vector<float> mean;
  std::vector<double> variance;
};
CentroidSpread spread_of_centroids(const Ivf& ivf);

// How residuals are coded. Each kind has a folder in src/codec/, and one in each back end.
class Codec {
 public:
  virtual ~Codec() = default;

  virtual int32_t code_bytes() const = 0;
  virtual uint64_t table_bytes() const = 0;  // of what training learns, even before it has

  // Whether some vector could have given this code.
  virtual bool is_valid(const uint8_t* code) const = 0;
  virtual void decode(const uint8_t* code, std::span<float> residual) const = 0;

  // For the reference: how one query scores the codes of a list, as a squared distance or a negated
  // product. Unless a code says otherwise, that is the score of the origin plus the decoded
  // residual.
  using Scorer = std::function<double(const uint8_t* code)>;
  virtual Scorer scorer(std::span<const float> query, std::span<const float> origin,
                        bool inner_product) const;
  virtual bool scores_decoded_rows() const { return true; }

  // Adds all that decode() depends on.
  virtual void add_to(Hasher& fingerprint) const = 0;

  // How many of the best codes to re-rank for k hits: a number that suits nearly all queries, and
  // the first that is tried by a search that finds both its probes and its depth.
  virtual int64_t default_rerank(int64_t k) const = 0;
  virtual int64_t first_rerank(int64_t k) const = 0;

  // For BlindSpots. Leaves of each vector only its part in the directions that codes do not
  // describe. Gives a squared length that this part of a row like those of training, less their
  // mean, stays well under; or infinity if there are no such directions.
  virtual double keep_unseen(const Ivf& ivf, std::span<float> vectors) const = 0;

  // Whether a code describes a residual of any length, or only those near its codewords.
  virtual bool has_row_scales() const { return false; }

  // Less than this share of a squared residual hides too little to matter.
  static constexpr double kLeastUnseenShare = 0.05;

  // Its part of a native file, which CodecKind::read() reads back.
  virtual void write(Writer& out) const = 0;

  // Throws GPUANN_CORRUPT_DATA if tables from a file hold what training could not have given.
  virtual void check_tables() const = 0;
};

enum class VectorType : uint8_t { none, f32, f16, i8 };

struct Model {
  int32_t dimension = 0;  // of the caller's vectors
  Metric metric = Metric::l2;
  std::vector<Transform> transforms;  // from the caller's vector to the one that is stored
  VectorType vector_type = VectorType::none;

  // A flat index has neither, and keeps all its rows in list 0.
  std::optional<Ivf> ivf = std::nullopt;
  std::shared_ptr<const Codec> codec = nullptr;

  // A hash of all that gives encoded rows their meaning; never 0. Hosts store it, so it must stay
  // the same in every release.
  uint64_t fingerprint() const;

  int32_t lists() const { return ivf ? ivf->lists : 1; }
  int32_t copies() const { return ivf && ivf->spills ? 2 : 1; }  // of each row's code

  // Of one copy, and of a row outside a Store. With two copies that is the first's code, the
  // second's list as a little-endian uint32_t, and the second's code.
  int32_t copy_bytes() const { return codec ? codec->code_bytes() : 0; }
  int32_t code_bytes() const { return copies() == 2 ? 2 * copy_bytes() + 4 : copy_bytes(); }

  int32_t stored_dimension() const {
    return transforms.empty() ? dimension : transforms.back().outputs;
  }

  // The size of a stored vector, which has the same bytes on every device and in files.
  //   f32  the components
  //   f16  a float s, the components over s as halves, and a zero half if they are odd in number
  //   i8   a float s, the components over s as signed bytes, and zeros up to a multiple of four
  // In f16, s is half_scale() of the largest magnitude, so data of any scale keeps all of fp16's
  // digits. In i8 it is that magnitude over 127, and a component is byte_level().
  size_t vector_bytes() const {
    const auto components = static_cast<size_t>(stored_dimension());
    if (vector_type == VectorType::f16) return 4 + 2 * round_up(components, size_t{2});
    if (vector_type == VectorType::i8) return 4 + round_up(components, size_t{4});
    return vector_type == VectorType::f32 ? 4 * components : 0;
  }
};

// The bits of the power of two that brings a magnitude, given by its bits, into [2^14, 2^15); or
// of the smallest normal float, if that is larger.
constexpr uint32_t half_scale(uint32_t magnitude_bits) {
  const uint32_t exponent = magnitude_bits >> 23U;
  return (exponent > 15 ? exponent - 14 : 1) << 23U;
}

// A scale may have been rounded to a subnormal number, or to zero.
constexpr int8_t byte_level(float component, float scale) {
  return static_cast<int8_t>(scale > 0 ? std::clamp(rintf(component / scale), -127.0F, 127.0F) : 0);
}

}  // namespace gpuann
