// Scoring rows from a table in shared memory.
#pragma once

#include <cstdint>

#include "cuda/best/hits.hpp"
#include "cuda/device/keys.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/store/pages.hpp"

namespace gpuann::cuda {

// A table is [sub-quantizer][codeword], with rows of zeros up to a multiple of this.
constexpr int kTableRowsAtOnce = 4;

// So many sub-codes fill whole words at any number of bits. A table too large for shared memory is
// used in slices of a multiple of it.
constexpr int kSubCodesAtOnce = 32;

// One page of the lists that a query probes.
struct alignas(16) Tile {
  const uint32_t* codes;
  float base;  // the part of the score that the page's rows share
  uint32_t rows;
};

struct Slice {
  int first;  // sub-quantizer
  int count;
  bool last;
};

template <int BITS>
__device__ __forceinline__ float sum_entries(const uint32_t* code, const float* table, int count) {
  float sums[2] = {};
  for (; count > 0; count -= kSubCodesAtOnce) {
    uint32_t words[BITS + 1] = {};
#pragma unroll
    for (int w = 0; w < BITS; ++w) {
      if (32 * w < count * BITS) words[w] = __ldcg(code + w * kPageRows);
    }
#pragma unroll
    for (int m = 0; m < kSubCodesAtOnce; ++m) {
      if (m % kTableRowsAtOnce == 0 && m >= count) break;
      const int w = m * BITS / 32;
      const uint32_t bits = __funnelshift_r(words[w], words[w + 1], m * BITS % 32);
      sums[m % 2] += table[(m << BITS) + (bits & ((1U << BITS) - 1))];
    }
    code += BITS * kPageRows;
    table += kSubCodesAtOnce << BITS;
  }
  return sums[0] + sums[1];
}

// One query's share of the scan.
struct TileScorer {
  const Tile* tiles;
  uint32_t* keys;
  uint32_t* minima;
  int terms_at;  // in a page; 0 to leave the terms out
  float lowest_score;

  // By one warp: scores group number `group` of 32 rows. Between slices, the sums wait in `keys`.
  template <int BITS>
  __device__ __forceinline__ void score(uint32_t group, const float* table,
                                        const Slice& slice) const {
    const Tile tile = tiles[group / 2];
    const uint32_t row = group % 2 * 32 + lane_id();
    uint32_t& slot = keys[group * 32 + lane_id()];
    const float term =
        slice.last && terms_at != 0 ? __uint_as_float(__ldcg(tile.codes + terms_at + row)) : 0;
    float sum = slice.first > 0 ? __uint_as_float(slot) : 0;
    sum += sum_entries<BITS>(tile.codes + slice.first / 32 * BITS * kPageRows + row, table,
                             slice.count);
    if (!slice.last) {
      slot = __float_as_uint(sum);
      return;
    }
    const uint32_t key =
        row < tile.rows ? to_key(fmaxf(sum + term + tile.base, lowest_score)) : kNoKey;
    slot = key;
    const uint32_t least = warp_min(key);
    if (lane_id() == 0) minima[group] = least;
  }
};

}  // namespace gpuann::cuda
