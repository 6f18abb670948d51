// What a grouped scan works on. A group is some queries that share a predicate, with the rows that
// pass it. The queries of all groups lie one after another, each in a slot, and each has a key for
// every row of its group. All pointers are for kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/topk/topk.hpp"

namespace gpuann::cuda {

struct Group {
  static constexpr uint32_t kRun = 32;  // keys that share a minimum; see DenseKeys

  uint32_t first_block;  // of the scan's grid
  uint32_t first_row;    // among Groups::positions
  uint32_t rows;
  uint32_t first_slot;
  uint32_t slots;
  uint32_t first_key;

  // Of one query. The last is filled up with kNoKey.
  constexpr uint32_t runs() const { return ceil_div(rows, kRun); }
  constexpr uint32_t first_key_of(uint32_t slot) const {
    return first_key + (slot - first_slot) * runs() * kRun;
  }
};

struct Groups {
  const Group* each;
  uint32_t count;
  uint32_t blocks;
  QuerySet queries;          // by slot
  const uint32_t* of_slots;  // the group of each
  const uint32_t* positions;
  uint32_t* keys;
  uint32_t* minima;

#ifdef __CUDACC__
  // By the whole block, which searches among as many at a time as it has threads.
  __device__ Group of_block() const {
    uint32_t first = 0;
    for (uint32_t left = count; left > 1;) {
      const uint32_t step = ceil_div(left, blockDim.x);
      const uint32_t mine = first + threadIdx.x * step;
      const int begun = __syncthreads_count(mine < count && each[mine].first_block <= blockIdx.x);
      first += (begun - 1) * step;
      left = step;
    }
    return each[first];
  }
#endif
};

}  // namespace gpuann::cuda
