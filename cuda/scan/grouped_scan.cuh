// The grouped scan of codes, for an index that stores no vectors: a kernel for a codec to
// instantiate. A block takes one run of one query's keys, and a warp scores a row at a time.
#pragma once

#include "cuda/device/score.cuh"
#include "cuda/filter/groups.hpp"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {

constexpr int kGroupedCodeThreads = 256;

// The whole warp calls scorer.score(slot, query, position).
template <class Scorer>
__global__ void __launch_bounds__(kGroupedCodeThreads)
    score_grouped_codes(const Groups groups, const __grid_constant__ Scorer scorer) {
  __shared__ uint32_t keys[Group::kRun];
  pdl_wait();
  const Group group = groups.of_block();
  const uint32_t block = blockIdx.x - group.first_block;
  const uint32_t slot = group.first_slot + block / group.runs();
  const uint32_t first = block % group.runs() * Group::kRun;
  for (uint32_t i = warp_id(); i < Group::kRun; i += warp_count()) {
    uint32_t key = kNoKey;
    if (first + i < group.rows) {
      const uint32_t position = groups.positions[group.first_row + first + i];
      key = min(to_key(scorer.score(slot, groups.queries[slot], position)), kLastKey);
    }
    if (lane_id() == 0) keys[i] = key;
  }
  __syncthreads();
  if (warp_id() != 0) return;
  const uint32_t at = group.first_key_of(slot) + first;
  groups.keys[at + lane_id()] = keys[lane_id()];
  const uint32_t least = warp_min(keys[lane_id()]);
  if (lane_id() == 0) groups.minima[at / Group::kRun] = least;
}

// A group must have been given slots * runs() blocks.
template <class Scorer>
void scan_grouped_codes(const Workspace& workspace, const Groups& groups, const Scorer& scorer) {
  launch_pdl(score_grouped_codes<Scorer>, {groups.blocks, kGroupedCodeThreads}, workspace, groups,
             scorer);
}

}  // namespace gpuann::cuda
