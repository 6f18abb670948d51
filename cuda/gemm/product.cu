#include "cuda/gemm/product.hpp"

#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

constexpr int kRowsOfWarp = 4;

// Up to here a product is a matter of latency, and not worth loading cuBLAS for.
constexpr int kMostRowsWithoutBlas = 32;

// A warp for each output of each kRowsOfWarp rows.
__global__ void multiply_rows(const float* rows, int count, const float* matrix, int inputs,
                              int outputs, float* out) {
  const int64_t first = warp_item() / outputs * kRowsOfWarp;
  const int64_t output = warp_item() % outputs;
  if (first >= count) return;
  float sums[kRowsOfWarp] = {};
  for (int i = lane_id(); i < inputs; i += 32) {
    const float weight = matrix[output * inputs + i];
#pragma unroll
    for (int r = 0; r < kRowsOfWarp; ++r) {
      if (first + r < count) sums[r] = fmaf(weight, rows[(first + r) * inputs + i], sums[r]);
    }
  }
#pragma unroll
  for (int r = 0; r < kRowsOfWarp; ++r) {
    const float sum = warp_sum(sums[r]);
    if (lane_id() == 0 && first + r < count) out[(first + r) * outputs + output] = sum;
  }
}

}  // namespace

void multiply(const Workspace& workspace, const Product& product, std::byte* scratch) {
  if (product.left_rows > kMostRowsWithoutBlas &&
      workspace.gpu().blas().try_multiply(product, scratch, workspace.stream()))
    return;
  launch(multiply_rows,
         warp_each(int64_t{ceil_div(product.left_rows, kRowsOfWarp)} * product.right_rows),
         workspace, product.left, product.left_rows, product.right, product.depth,
         product.right_rows, product.out);
}

}  // namespace gpuann::cuda
