// Summing up timings and results.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace gpuann::cli {

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

class IdSet {
 public:
  explicit IdSet(std::span<const int64_t> ids) : ids_(ids.begin(), ids.end()) {
    std::sort(ids_.begin(), ids_.end());
  }

  bool contains(int64_t id) const { return std::binary_search(ids_.begin(), ids_.end(), id); }

 private:
  std::vector<int64_t> ids_;
};

}  // namespace gpuann::cli
