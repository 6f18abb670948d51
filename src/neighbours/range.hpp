// Finding every row within a radius.
#pragma once

#include <cstdint>

#include "src/index/view.hpp"

namespace gpuann {

// The arguments of gpuann_index_search_range().
struct RangeSearch {
  Rows queries;
  float radius = 0;
  SearchOptions options;
  int64_t capacity = 0;
  int64_t* ids = nullptr;  // null to count only
  float* distances = nullptr;
  int64_t* offsets = nullptr;
};

void search_range(const View& view, const RangeSearch& range, Call& call);

}  // namespace gpuann
