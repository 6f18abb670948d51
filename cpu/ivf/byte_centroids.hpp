// A few queries take as long to choose their lists as it takes to read the centroids. So they read
// a copy that has a byte for each component, through the kernels of 8-bit scalar codes.
//
// With q and c taken from a point among the centroids, and q' and c' what their bytes stand for,
// q.c is within |q - q'| |c'| + |q| |c - c'| of q'.c', by Cauchy-Schwarz. That is the margin of an
// estimate, so the top-k ends with the same lists as it would from floats.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/topk/top_k.hpp"

namespace gpuann::cpu {

// Thread-safe.
class ByteCentroids {
 public:
  // The source has one list, which it reads in place.
  explicit ByteCentroids(const RowSource& source);

  // Whether this is faster than scan_all(), for a source of these sizes.
  static bool pays(int64_t lists, int32_t dimension) {
    constexpr int32_t kFewestComponents = 64;
    constexpr int64_t kFewestFloats = 1 << 15;
    return dimension >= kFewestComponents && lists * dimension >= kFewestFloats;
  }
  static constexpr int64_t kMostQueries = 8;

  // As scan_all(), and its rough cost in processor cycles.
  std::vector<TopK> scan(const Resources& resources, const RowFilter& filter, Points queries,
                         int64_t k) const;
  double cycles(double queries) const;

  static uint64_t bytes(int64_t lists, int32_t dimension);

 private:
  class Worker;

  const RowSource& source_;
  int32_t width_;  // the dimension, up to whole groups
  std::vector<float> centre_;
  Aligned<uint8_t> codes_;
  float most_length_ = 0;  // |c| and |c'|
  float most_error_ = 0;   // |c - c'|
};

}  // namespace gpuann::cpu
