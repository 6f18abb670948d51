#include "cuda/pages/gather.hpp"

#include <cub/block/block_scan.cuh>

#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

constexpr int kGatherThreads = 128;

// Of two copies only the first counts.
__device__ uint64_t findable_rows_of(const Pages& pages, uint32_t entry) {
  uint64_t rows = pages.findable_rows(entry);
  if (pages.layout.copies == 1 || rows == 0) return rows;
  const auto* const tags =
      reinterpret_cast<const uint4*>(pages.codes(entry) + pages.layout.tag_at());
#pragma unroll 8
  for (int row = 0; row < kPageRows; row += 4) {
    const uint4 four = tags[row / 4];
    constexpr uint32_t kFlag = PageLayout::kSecondCopy;
    rows &=
        ~(uint64_t{four.x / kFlag | four.y / kFlag << 1 | four.z / kFlag << 2 | four.w / kFlag << 3}
          << row);
  }
  return rows;
}

// A thread counts the rows of one entry of the directory, and then its warp writes them.
__global__ void __launch_bounds__(kGatherThreads)
    write_positions(const Pages pages, uint32_t entries, uint32_t* positions, uint32_t* written) {
  static_assert(kPageRows == 64, "a lane takes two rows of a page");
  using Scan = cub::BlockScan<uint32_t, kGatherThreads>;
  __shared__ Scan::TempStorage scan_memory;
  __shared__ uint32_t block_start;
  const auto entry = static_cast<uint32_t>(thread_item());
  const uint64_t mine = entry < entries ? findable_rows_of(pages, entry) : 0;
  uint32_t my_start = 0;
  uint32_t total = 0;
  Scan(scan_memory).ExclusiveSum(__popcll(mine), my_start, total);
  if (threadIdx.x == 0) block_start = atomicAdd(written, total);
  __syncthreads();

  for (int lane = 0; lane < 32; ++lane) {
    const uint64_t rows = __shfl_sync(kAllLanes, mine, lane);
    uint32_t* const out = positions + block_start + __shfl_sync(kAllLanes, my_start, lane);
    for (int row = lane_id(); row < kPageRows; row += 32) {
      if ((rows >> row & 1) == 0) continue;
      out[__popcll(rows & ((uint64_t{1} << row) - 1))] =
          (entry - lane_id() + lane) * kPageRows + row;
    }
  }
}

}  // namespace

void gather_positions(const Workspace& workspace, const SearchedLists& lists, uint32_t* positions) {
  uint32_t* const written = positions + lists.allowed_rows;
  workspace.zero(written, sizeof *written);
  launch(write_positions, {ceil_div(lists.entries, uint32_t{kGatherThreads}), kGatherThreads},
         workspace, lists.pages, lists.entries, positions, written);
}

}  // namespace gpuann::cuda
