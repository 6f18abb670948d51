// A few queries take as long to choose their lists as it takes to read the centroids. So they read
// a copy in bytes. Its error is in the margin of each estimate, so the top-k ends with the same
// lists as it would from floats.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/gemm/byte_matrix.hpp"
#include "cpu/topk/top_k.hpp"

namespace gpuann::cpu {

// Thread-safe.
class ByteCentroids {
 public:
  // The source has the centroids as its one list.
  ByteCentroids(const RowSource& source, Points centroids);

  // Whether this is faster than scan_all(), for centroids of these sizes and so many queries.
  static bool pays(int64_t lists, int32_t dimension) {
    constexpr int32_t kFewestComponents = 64;
    constexpr int64_t kFewestFloats = 1 << 15;
    return dimension >= kFewestComponents && lists * dimension >= kFewestFloats;
  }
  static constexpr int64_t kMostQueries = 8;

  // As scan_all(), and its rough cost in processor cycles.
  std::vector<TopK> scan(const Resources& resources, const RowFilter& filter, Points queries,
                         int64_t k) const;
  double cycles(double queries) const { return source_.size(0) * matrix_.cycles(queries); }

 private:
  const RowSource& source_;
  std::vector<float> centre_;  // a point among the centroids, which they are taken from
  ByteMatrix matrix_;
};

}  // namespace gpuann::cpu
