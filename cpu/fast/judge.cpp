#include "cpu/fast/judge.hpp"

#include <algorithm>
#include <cmath>

namespace gpuann::cpu {
namespace {

constexpr size_t kPrefetchAhead = 4;  // rows

}  // namespace

void Judge::score(const float* query, std::span<Hit> hits) {
  const int32_t dimension = source_.dimension();
  const float* origin = nullptr;
  double origin_score = 0;
  size_t fetched = 0;
  for (size_t i = 0; i < hits.size(); ++i) {
    for (; fetched < std::min(hits.size(), i + kPrefetchAhead); ++fetched) {
      source_.prefetch(hits[fetched].place);
    }
    const Place place = hits[i].place;
    if (i == 0 || origin != source_.origin(place.list)) {
      // A distance takes the origin from the query; a product adds the origin's own.
      origin = source_.origin(place.list);
      const bool adds = source_.by_product() && origin != nullptr;
      source_.kernels().widen(query, adds ? nullptr : origin, dimension, wide_.data());
      if (adds) source_.compare(wide_.data(), one_row(origin, dimension), &origin_score);
    }
    double row_part = 0;
    source_.compare(wide_.data(), source_.read(place, 1, row_.data()), &row_part);
    hits[i] = source_.hit(place, origin_score + row_part);
  }
}

Base Judge::base(const float* query, const float* origin) {
  const int32_t dimension = source_.dimension();
  source_.kernels().widen(query, nullptr, dimension, wide_.data());
  double score = 0;
  source_.compare(wide_.data(), one_row(origin, dimension), &score);
  double square = score;
  if (source_.by_product()) source_.compare(wide_.data(), one_row(query, dimension), &square);
  return {static_cast<float>(score), static_cast<float>(std::sqrt(std::abs(square)))};
}

}  // namespace gpuann::cpu
