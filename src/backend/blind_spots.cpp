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

}  // namespace

// By product, a query like the rows has their mean, which counts for nothing even where it is
// unseen; and its length is arbitrary, so the limit is taken as a share of the rows' own.
BlindSpots::BlindSpots(const Model& model) : by_product(traits_of(model.metric).inner_product) {
  if (!model.ivf) return;
  const Ivf& ivf = *model.ivf;
  const int64_t dimension = ivf.dimension;
  const std::vector<float> centre = spread_of_centroids(ivf).mean;
  std::vector<float> all(kDirections * dimension);
  Random random(1);
  std::ranges::generate(all, [&] { return random.signed_unit() < 0 ? -1 : 1; });
  all.insert(all.end(), centre.begin(), centre.end());
  const double most = model.codec->keep_unseen(ivf, all);
  const double square = (by_product ? mean_square(ivf) : 1) / most / kDirections;
  const auto factor = static_cast<float>(std::sqrt(square));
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

bool BlindSpots::hide(std::span<const float> query) const {
  if (vectors.empty()) return false;
  std::vector<float> moved(query.begin(), query.end());
  add_multiple(moved, -1, std::span(vectors).last(query.size()));
  float unseen = 0;
  for (int64_t i = 0; i < kDirections; ++i) {
    const float product = dot_product(moved, rows_of(std::span(vectors), {i, 1}, query.size()));
    unseen += product * product;
  }
  return unseen > (by_product ? dot_product(query, query) : 1);
}

}  // namespace gpuann
