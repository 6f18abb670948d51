#include "src/backend/blind_spots.hpp"

#include <algorithm>
#include <cmath>

#include "src/base/linear_algebra.hpp"
#include "src/base/pieces.hpp"
#include "src/base/random.hpp"

namespace gpuann {
namespace {

double mean_square(const Ivf& ivf) {
  double sum = 0;
  for (const double component : ivf.centroids) sum += component * component;
  return sum / ivf.lists + ivf.baseline.error;
}

// Twice the mean squared length of the rows of the list where that is largest.
float usual_square(const Ivf& ivf) {
  float most = 0;
  for (int64_t list = 0; list < ivf.lists; ++list) {
    const std::span centroid = rows_of(std::span(ivf.centroids), {list, 1}, ivf.dimension);
    most = std::max(
        most, dot_product(centroid, centroid) + (ivf.spreads.empty() ? 0 : ivf.spreads[list]));
  }
  return 2 * most;
}

// The squared cosine that the best of a hundred random directions has with a given one. In few
// dimensions a long row lands in a list that faces its way, and so needs less allowance.
double lucky_squared_cosine(const Ivf& ivf) { return std::min(9.0 / ivf.dimension, 0.1); }

}  // namespace

// By product, a query like the rows has their mean, which counts for nothing even where it is
// unseen; and its length is arbitrary, so the limit is taken as a share of the rows' own.
BlindSpots::BlindSpots(const Model& model) {
  if (!model.ivf) return;
  const Ivf& ivf = *model.ivf;
  const bool by_product = rule.by_product = traits_of(model.metric).inner_product;
  const int64_t dimension = ivf.dimension;
  const std::vector<float> centre = spread_of_centroids(ivf).mean;
  std::vector<float> all(kDirections * dimension);
  Random random(1);
  std::ranges::generate(all, [&] { return random.signed_unit() < 0 ? -1 : 1; });
  all.insert(all.end(), centre.begin(), centre.end());
  const double most = model.codec->keep_unseen(ivf, all);
  const double square = (by_product ? mean_square(ivf) : 1) / most / kDirections;
  const auto factor = static_cast<float>(std::sqrt(square));
  if (by_product && !model.codec->has_row_scales()) {
    rule.per_square = static_cast<float>(lucky_squared_cosine(ivf));
  } else if (by_product && std::isnormal(factor)) {
    rule.per_unseen = static_cast<float>(2 * lucky_squared_cosine(ivf) / square / kDirections);
  }
  if (rule.per_square + rule.per_unseen > 0 && model.vector_type != VectorType::none)
    rule.usual_square = usual_square(ivf);
  if (!std::isnormal(factor)) return;

  const std::span last = std::span(all).last(dimension);
  const float unseen_centre = dot_product(last, last);
  for (int64_t i = 0; i < kDirections; ++i) {
    const std::span direction = rows_of(std::span(all), {i, 1}, dimension);
    if (by_product && unseen_centre > most / 4)
      add_multiple(direction, -dot_product(direction, last) / unseen_centre, last);
    for (float& component : direction) component *= factor;
  }
  std::ranges::transform(centre, last.begin(), [&](float each) { return by_product ? 0 : each; });
  vectors = std::move(all);
}

BlindSpots::Query BlindSpots::measure(std::span<const float> query) const {
  Query measured{.square = rule.by_product ? dot_product(query, query) : 0};
  if (vectors.empty()) return measured;
  std::vector<float> moved(query.begin(), query.end());
  add_multiple(moved, -1, std::span(vectors).last(query.size()));
  for (int64_t i = 0; i < kDirections; ++i) {
    const float product = dot_product(moved, rows_of(std::span(vectors), {i, 1}, query.size()));
    measured.unseen += product * product;
  }
  return measured;
}

}  // namespace gpuann
