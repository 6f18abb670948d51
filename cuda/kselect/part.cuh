// Reading a part of a row, with 16-byte loads at any alignment.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "cuda/device/ptx.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/kselect/tuning.hpp"

namespace gpuann::cuda::kselect {

__device__ __forceinline__ uint32_t tile_size() { return kTileEach * blockDim.x; }

// One thread's share of a tile. Each warp reads a stretch of the tile, four values a lane.
struct Tile {
  float values[kTileEach];

  // Which element value i is, of the tile at `start`.
  __device__ static uint32_t element(uint32_t start, uint32_t i) {
    return start + warp_id() * 32 * kTileEach + lane_id() * 4 + (i / 4 * 128 + i % 4);
  }
};

// The body starts on a cache line and has whole fours, which are read in tiles. The elements before
// it, and the few after it, are the sample.
class Part {
 public:
  // The sample has up to `most_sample` elements, a multiple of 128.
  __device__ Part(const float* values, uint32_t size, uint32_t first_column, uint32_t most_sample)
      : values_(values), size_(size), first_column_(first_column), begin_(size), end_(size) {
    if (size <= most_sample) return;
    begin_ = most_sample - kLine - reinterpret_cast<uintptr_t>(values) / sizeof(float) % kLine;
    end_ = size - (size - begin_) % 4;
  }

  __device__ uint32_t size() const { return size_; }
  __device__ uint32_t column(uint32_t element) const { return first_column_ + element; }
  __device__ float at(uint32_t element) const { return __ldg(values_ + element); }

  __device__ uint32_t sample_size() const { return size_ - (end_ - begin_); }
  __device__ uint32_t sampled(uint32_t i) const { return i < begin_ ? i : i + (end_ - begin_); }

  __device__ uint32_t body_begin() const { return begin_; }
  __device__ uint32_t body_end() const { return end_; }

  // By one thread, so that memory is busy while the block works on its sample.
  __device__ void prefetch_body() const {
    const uint32_t count = min(end_ - begin_, kPrefetchedTiles * tile_size()) / kLine * kLine;
    if (count != 0) prefetch_to_l2(values_ + begin_, count * sizeof(float));
  }

  // Elements past the body read as `filler`. There is no branch, because joining one would make
  // the thread wait for the loads.
  __device__ __forceinline__ Tile load(uint32_t start, float filler) const {
    Tile tile;
    const float* from = values_ + Tile::element(start, 0);
#pragma unroll
    for (int i = 0; i < kTileEach; i += 4) {
      float4 four{filler, filler, filler, filler};
      if (Tile::element(start, i) < end_)
        four = __ldcs(reinterpret_cast<const float4*>(from) + 8 * i);
      tile.values[i] = four.x, tile.values[i + 1] = four.y;
      tile.values[i + 2] = four.z, tile.values[i + 3] = four.w;
    }
    return tile;
  }

 private:
  static constexpr uint32_t kLine = 128 / sizeof(float);

  const float* values_;
  uint32_t size_;
  uint32_t first_column_;
  uint32_t begin_;
  uint32_t end_;
};

}  // namespace gpuann::cuda::kselect
