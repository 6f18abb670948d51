#include "src/backend/blind_spots.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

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

// As Codec::keep_unseen(), for the directions in which the centroids do not lie apart, however
// those are turned. Some centroids give a basis of the others, and more show what that leaves out.
double keep_off_centroids(const Ivf& ivf, const CentroidSpread& spread, std::span<float> vectors) {
  constexpr int64_t kForBasis = 96;
  constexpr int64_t kTried = 128;
  constexpr double kMargin = 2.5;
  const double residual = ivf.baseline.error;
  if (residual == 0) return INFINITY;
  std::vector<float> basis;
  const auto take_out_basis = [&](std::span<float> vector) {
    for_each_piece(std::ssize(basis), ivf.dimension, [&](Piece piece) {
      const std::span axis = rows_of(std::span(basis), piece);
      add_multiple(vector, -dot_product(vector, axis), axis);
    });
  };
  double left_out = 0;
  const int64_t tried = std::min<int64_t>(ivf.lists, kTried);
  for (int64_t i = 0; i < tried; ++i) {
    const std::span centroid =
        rows_of(std::span(ivf.centroids), {i * ivf.lists / tried, 1}, ivf.dimension);
    std::vector<float> rest(centroid.begin(), centroid.end());
    add_multiple(rest, -1, spread.mean);
    take_out_basis(rest);
    const float square = dot_product(rest, rest);
    if (i < kForBasis && std::isnormal(square) && square > residual / 4) {
      for (const float component : rest) basis.push_back(component / std::sqrt(square));
    } else {
      left_out = std::max<double>(left_out, square);
    }
  }
  const double most = kMargin * (residual + left_out);
  const double variance = std::reduce(spread.variance.begin(), spread.variance.end()) + residual;
  if (std::ssize(basis) >= int64_t{ivf.dimension} * ivf.dimension || most > variance)
    return INFINITY;
  for_each_piece(std::ssize(vectors), ivf.dimension,
                 [&](Piece piece) { take_out_basis(rows_of(vectors, piece)); });
  return most;
}

// Adds to `directions` random ones of those that keep(vectors) leaves, scaled to the limit that it
// gives. Returns the square of that scale, or 0 if there are none.
//
// By product, a query like the rows has their mean, which counts for nothing even where it is
// unseen; and its length is arbitrary, so the limit is taken as a share of the rows' own.
template <class Keep>
double add_directions(const Model& model, std::span<const float> centre, const Keep& keep,
                      Random& random, std::span<float> directions) {
  const bool by_product = traits_of(model.metric).inner_product;
  std::vector<float> all(directions.size());
  std::ranges::generate(all, [&] { return random.signed_unit() < 0 ? -1 : 1; });
  all.insert(all.end(), centre.begin(), centre.end());
  const double most = keep(all);
  const double square =
      (by_product ? mean_square(*model.ivf) + most : 1) / most / BlindSpots::kDirections;
  const auto scale = static_cast<float>(std::sqrt(square));
  if (!std::isnormal(scale)) return 0;

  const std::span last = std::span(all).last(centre.size());
  const float unseen_centre = dot_product(last, last);
  for_each_piece(std::ssize(directions), std::ssize(centre), [&](Piece piece) {
    const std::span direction = rows_of(std::span(all), piece);
    if (by_product && unseen_centre > most / 16)
      add_multiple(direction, -dot_product(direction, last) / unseen_centre, last);
    add_multiple(rows_of(directions, piece), scale, direction);
  });
  return square;
}

}  // namespace

BlindSpots::BlindSpots(const Model& model) {
  if (!model.ivf) return;
  const Ivf& ivf = *model.ivf;
  const bool reranks = model.vector_type != VectorType::none;
  if (!reranks && !model.codec->has_row_scales()) return;  // it has no error bounds either
  rule.by_product = traits_of(model.metric).inner_product;
  const CentroidSpread spread = spread_of_centroids(ivf);
  std::vector<float> directions(size_t{kDirections} * ivf.dimension);
  Random random(1);
  const double of_codes = add_directions(
      model, spread.mean, [&](std::span<float> all) { return model.codec->keep_unseen(ivf, all); },
      random, directions);
  // A projection has been fitted to the rows, and so tells more than the centroids can.
  const bool is_projected = model.codec->has_row_scales() && of_codes > 0;
  const auto off_centroids = [&](std::span<float> all) {
    return keep_off_centroids(ivf, spread, all);
  };
  const double of_lists =
      is_projected ? 0 : add_directions(model, spread.mean, off_centroids, random, directions);
  if (of_codes + of_lists > 0) {
    vectors = std::move(directions);
    for (const float component : spread.mean) vectors.push_back(rule.by_product ? 0 : component);
  }

  if (!rule.by_product || !reranks) return;
  if (!model.codec->has_row_scales()) {
    rule.per_square = static_cast<float>(lucky_squared_cosine(ivf));
  } else if (of_codes > 0) {
    rule.per_unseen = static_cast<float>(2 * lucky_squared_cosine(ivf) / of_codes / kDirections);
  }
  if (rule.per_square + rule.per_unseen > 0) rule.usual_square = usual_square(ivf);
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
