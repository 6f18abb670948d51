// For each attribute, an interval that holds every value that a store was ever given. It narrows
// the open ranges of predicates, so that those too can be indexed.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "src/backend/predicate.hpp"

namespace gpuann::cuda {

class ValueRanges {
 public:
  ValueRanges() { ranges_.fill({INT64_MAX, INT64_MIN}); }

  // Low is above high if there has been no value.
  const Interval& operator[](int attribute) const { return ranges_[attribute]; }

  void widen(const Attributes& rows) {
    if (rows.nulls.empty()) return;
    const size_t each = rows.values.size() / rows.nulls.size();
    for (size_t attribute = 0; attribute < each; ++attribute) {
      Interval range = ranges_[attribute];
      for (size_t row = 0; row < rows.nulls.size(); ++row) {
        if ((rows.nulls[row] >> attribute & 1) != 0) continue;
        const int64_t value = rows.values[row * each + attribute];
        range = {std::min(range.low, value), std::max(range.high, value)};
      }
      ranges_[attribute] = range;
    }
  }

 private:
  std::array<Interval, kMaxAttributes> ranges_{};
};

}  // namespace gpuann::cuda
