// Scaling a row to unit length.
#pragma once

#include "cuda/device/warp.cuh"

namespace gpuann::cuda {

// By one warp. Dividing by the largest component first keeps the
// squares of a tiny row from vanishing. Zero stays zero.
__device__ inline void normalise_row(const float* from, float* to, int dimension) {
  float largest = 0;
  for (int i = lane_id(); i < dimension; i += 32) largest = fmaxf(largest, fabsf(from[i]));
  largest = warp_max(largest);
  if (largest == 0) largest = 1;
  float square = 0;
  for (int i = lane_id(); i < dimension; i += 32) {
    const float part = from[i] / largest;
    square = fmaf(part, part, square);
  }
  const float length = fmaxf(sqrtf(warp_sum(square)), 1);
  for (int i = lane_id(); i < dimension; i += 32) to[i] = from[i] / largest / length;
}

}  // namespace gpuann::cuda
