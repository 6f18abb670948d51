// The product of a page of 64 rows, in the registers of a warpgroup, with N queries in shared
// memory: by wgmma on Hopper, and by mma.sync elsewhere. Both take the same layouts.
//
// Each warp has 16 rows. Lane (g, t) = (lane / 4, lane % 4) works on rows 2g and 2g + 1 of them.
//
//   rows     A step covers 32 components, of which the lane holds 8t to 8t + 7. Register 2p + h of
//            the step is their pair p, of row 2g + h.
//   queries  8 x 8 core matrices. For queries 8j to 8j + 7, pair p of step s is the 32 words from
//            (4s + p) * 32 in the 4 * depth words of group j; lane (g, t) writes word `lane` there,
//            for query 8j + g.
//   acc      Number 4j + 2h + e of a lane is row 2g + h against query 8j + 2t + e.
//
// With integer accumulators, each component of this account is two signed bytes, and not a half.
#pragma once

#include <cstdint>

#include "cuda/device/ptx.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/device/wgmma.cuh"

namespace gpuann::cuda {

constexpr int kStepDepth = 32;
constexpr int kStepRegisters = 8;
constexpr int kStepBytes = 512;  // of a group of 8 queries

// Adds the first `steps` steps, COUNT at the most, to `acc`. `queries` is the shared
// address of the first of those steps, and `depth` the components of a whole query. Each thread
// that wrote queries must have called fence_async_shared() before the barrier that hands them over.
template <int N, int STEPS, int COUNT = STEPS, class Accumulator>
__device__ __forceinline__ void multiply_page(Accumulator (&acc)[N / 2],
                                              uint32_t (&rows)[STEPS][kStepRegisters], int steps,
                                              uint32_t queries, int depth) {
  static_assert(N % 16 == 0 && N <= 128 && COUNT <= STEPS);
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // The compiler serialises products that have a branch among them, so each count has its own run.
  if constexpr (COUNT > 1) {
    if (steps < COUNT) return multiply_page<N, STEPS, COUNT - 1>(acc, rows, steps, queries, depth);
  }
  const uint64_t operand = wgmma::describe(queries, 16 * depth);
  wgmma::pin(acc);
#pragma unroll
  for (int s = 0; s < COUNT; ++s) wgmma::pin(rows[s]);
  wgmma::fence();
#pragma unroll
  for (int s = 0; s < COUNT; ++s) {
    wgmma::multiply<N>(acc, rows[s], wgmma::advance(operand, s * kStepBytes));
    wgmma::multiply<N>(acc, rows[s] + 4, wgmma::advance(operand, s * kStepBytes + kStepBytes / 2));
  }
  wgmma::commit();
  wgmma::wait();
  wgmma::pin(acc);
#else
#pragma unroll
  for (int s = 0; s < STEPS; ++s) {
    if (s >= steps) break;
#pragma unroll
    for (int j = 0; j < N / 8; ++j) {
      uint32_t fragments[4];
      load_matrices(fragments, queries + j * 16 * depth + s * kStepBytes + lane_id() * 16);
      mma(acc + 4 * j, rows[s], fragments[0], fragments[1]);
      mma(acc + 4 * j, rows[s] + 4, fragments[2], fragments[3]);
    }
  }
#endif
}

}  // namespace gpuann::cuda
