// The centroids of the lists on the GPU, in fp32 and as the fp16 side of a matrix product.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <span>

#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// With x and c moved by the centre and scaled, a vector's row against a centroid's row,
//   (x, |x|^2, 1, 1, 1) . (-2c, 1, |c|^2 in two halves, 0),
// gives the squared distance itself, which fp16 holds best where it is small. Rows that only pad
// the centroids to a multiple of 8 end in infinity.
struct CentroidView {
  static constexpr int kExtraColumns = 4;
  static constexpr float kLongest = 32;  // no scaled centroid is longer

  const float* values;   // [count][dimension]
  const float* centre;   // their mean
  const __half* halves;  // [padded_count()][depth()]
  int count;
  int dimension;
  float scale;
  float typical_length;  // of a scaled centroid
  float rounding;        // see half_rounding()

  constexpr int padded_count() const { return round_up(count, 8); }
  constexpr int depth() const { return round_up(dimension + kExtraColumns, 8); }
};

class Centroids {
 public:
  Centroids(const Workspace& workspace, int count, int dimension);

  // Queues the upload of new values.
  void assign(const Workspace& workspace, std::span<const float> values);

  const CentroidView& view() const { return view_; }
  size_t bytes() const { return values_.bytes() + centre_.bytes() + halves_.bytes(); }

 private:
  CentroidView view_;
  Allocation values_;
  Allocation centre_;
  Allocation halves_;
};

}  // namespace gpuann::cuda
