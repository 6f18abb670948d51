// When an index should be trained, or trained again.
#pragma once

#include <algorithm>
#include <cstdint>

#include "src/index/settings.hpp"

namespace gpuann {

// Up to here exact search is about as fast as IVF-PQ, and codebooks would have too few points.
constexpr int64_t kMostExactRows = 10'000;

// The default lists double when the rows grow by this factor. So all the retraining in an index's
// life costs about a third more than the last.
constexpr int64_t kOutgrowingFactor = 4;

inline bool is_outgrown(const Settings& settings, bool trained, int64_t rows) {
  if (is_flat(settings)) return false;
  if (rows < std::max(kMostExactRows, min_training_rows(settings))) return false;
  if (!trained) return true;

  // A Faiss file does not say what its model was sized for.
  const int64_t lists = settings.lists;
  const int64_t sized_for = settings.expected_rows != 0 ? settings.expected_rows : lists * lists;
  return rows / kOutgrowingFactor >= sized_for;
}

}  // namespace gpuann
