#include "src/backend/model.hpp"

#include <algorithm>
#include <cmath>

#include "src/base/hasher.hpp"

namespace gpuann {
namespace {

void add_transforms(const std::vector<Transform>& transforms, Hasher& hasher) {
  hasher.add({static_cast<int32_t>(transforms.size())});
  for (const Transform& transform : transforms) {
    hasher.add({transform.inputs, transform.outputs});
    hasher.add(transform.matrix);
    hasher.add(transform.bias);
  }
}

}  // namespace

// The centroid is stretched to the rms length of its rows. If those are spread evenly over d
// components, their products with a unit query have the deviation sqrt(spread / d).
std::vector<float> Ivf::optimistic_centroids() const {
  constexpr double kDeviations = 3;  // about what the best of a few hundred rows reaches
  std::vector<float> optimistic;
  if (!is_optimistic()) return optimistic;
  optimistic.reserve(centroids.size() + lists);
  for (int64_t list = 0; list < lists; ++list) {
    const auto centroid = std::span(centroids).subspan(list * dimension, dimension);
    double square = 0;
    for (const double component : centroid) square += component * component;
    const double stretch = square != 0 ? std::sqrt(1 + spreads[list] / square) : 1;
    for (const float component : centroid)
      optimistic.push_back(static_cast<float>(component * stretch));
    optimistic.push_back(static_cast<float>(kDeviations * std::sqrt(spreads[list] / dimension)));
  }
  return optimistic;
}

CentroidSpread spread_of_centroids(const Ivf& ivf) {
  constexpr int64_t kMostLists = 256;
  const int64_t lists = std::min<int64_t>(ivf.lists, kMostLists);
  const size_t dimension = ivf.dimension;
  const auto for_each_component = [&](const auto& visit) {
    for (int64_t list = 0; list < lists; ++list) {
      const float* centroid = &ivf.centroids[list * ivf.lists / lists * dimension];
      for (size_t i = 0; i < dimension; ++i) visit(i, double{centroid[i]});
    }
  };
  const double weight = 1.0 / static_cast<double>(lists);
  std::vector<double> mean(dimension);
  std::vector<double> variance(dimension);
  for_each_component([&](size_t i, double value) { mean[i] += weight * value; });
  for_each_component([&](size_t i, double value) {
    variance[i] += weight * (value - mean[i]) * (value - mean[i]);
  });
  return {{mean.begin(), mean.end()}, std::move(variance)};
}

Codec::Scorer Codec::scorer(std::span<const float> query, std::span<const float> origin,
                            bool inner_product) const {
  return [=, this, residual = std::vector<float>(query.size())](const uint8_t* code) mutable {
    decode(code, residual);
    double score = 0;
    for (size_t i = 0; i < query.size(); ++i) {
      const double row = double{origin[i]} + residual[i];
      score += inner_product ? -query[i] * row : (query[i] - row) * (query[i] - row);
    }
    return score;
  };
}

uint64_t Model::fingerprint() const {
  Hasher hasher;
  hasher.add({dimension, static_cast<int32_t>(metric), static_cast<int32_t>(vector_type)});
  add_transforms(transforms, hasher);
  if (ivf) {
    add_transforms(ivf->transforms, hasher);
    hasher.add({ivf->lists, ivf->by_residual ? 1 : 0});
    hasher.add(ivf->centroids);
    codec->add_to(hasher);
    if (ivf->spills) hasher.add({copies()});
  }
  return std::max<uint64_t>(hasher.value(), 1);
}

}  // namespace gpuann
