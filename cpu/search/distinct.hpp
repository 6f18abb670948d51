// Making hits distinct, where a row may be met in two lists. The best k rows all have their better
// copy among the best 2 k copies, so that is what a scan keeps.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "cpu/topk/hit.hpp"

namespace gpuann::cpu {

// Leaves the best k rows, in order, each by its better copy.
inline void keep_best_rows(std::vector<Hit>& hits, int64_t k) {
  std::ranges::sort(hits, {},
                    [](const Hit& hit) { return std::tuple(hit.id, hit.score, hit.place.list); });
  hits.erase(std::ranges::unique(hits, {}, &Hit::id).begin(), hits.end());
  keep_best(hits, k);
}

}  // namespace gpuann::cpu
