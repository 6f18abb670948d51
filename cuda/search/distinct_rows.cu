// A block for each query enters its copies in a hash table by their row slots. A thread that finds
// its slot there already drops the worse of the two. What is left is closed up, in order.
#include "cuda/search/distinct_rows.hpp"

#include <algorithm>
#include <bit>

#include "cuda/topk/topk.cuh"

namespace gpuann::cuda {
namespace {

using Entry = unsigned long long;  // a row slot, and under it the number of a copy
constexpr Entry kFree = ~Entry{0};
constexpr size_t kMostSharedBytes = 32 << 10;
constexpr int kMostThreads = 256;

struct Job {
  Pages pages;
  QuerySet set;
  Candidates copies;
  Candidates probes;    // empty unless the earlier probe counts
  uint32_t table_size;  // a power of two
  Entry* tables;
};

// Gives the number of the row's other copy if that was entered before, and else `number`.
__device__ uint32_t enter(Entry* table, uint32_t size, uint32_t slot, uint32_t number) {
  constexpr uint32_t kGoldenRatio = 0x9e3779b9U;
  for (uint32_t at = __umulhi(slot * kGoldenRatio, size);; at = (at + 1) & (size - 1)) {
    const Entry there = atomicCAS(table + at, kFree, Entry{slot} << 32 | number);
    if (there == kFree) return number;
    if (there >> 32 == slot) return static_cast<uint32_t>(there);
  }
}

__device__ uint32_t probed_first(const Job& job, uint32_t query, uint32_t a, uint32_t b) {
  const uint32_t list_a = job.pages.entries[a / kPageRows].list;
  const uint32_t list_b = job.pages.entries[b / kPageRows].list;
  constexpr int kInFlight = 8;
  for (uint32_t first = 0;; first += kInFlight) {
    uint32_t lists[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      lists[i] = job.probes.of(query)[min(first + i, job.probes.capacity - 1)].position;
#pragma unroll
    for (const uint32_t list : lists) {
      if (list == list_a || list == list_b) return list == list_a ? a : b;
    }
  }
}

// Moves the copies that were not dropped to the front, and gives how many they are.
__device__ uint32_t close_up(Candidate* items, uint32_t count) {
  __shared__ uint32_t of_warps[kMostThreads / 32];
  uint32_t kept = 0;
  for (uint32_t first = 0; first < count; first += blockDim.x) {
    const Candidate mine =
        first + threadIdx.x < count ? items[first + threadIdx.x] : Candidate{kNoKey};
    const unsigned lanes = __ballot_sync(kAllLanes, mine.key != kNoKey);
    if (lane_id() == 0) of_warps[warp_id()] = __popc(lanes);
    __syncthreads();
    const uint32_t of_warp = lane_id() < warp_count() ? of_warps[lane_id()] : 0;
    const uint32_t before = warp_sum(lane_id() < warp_id() ? of_warp : 0);
    if (mine.key != kNoKey) items[kept + before + rank_among(lanes)] = mine;
    kept += warp_sum(of_warp);
    __syncthreads();
  }
  return kept;
}

__global__ void __launch_bounds__(kMostThreads)
    drop_worse_copies(const __grid_constant__ Job job,
                      const __grid_constant__ Destination destination) {
  pdl_wait();
  const uint32_t query = job.set[blockIdx.x];
  const uint32_t count = job.copies.counts[query];
  Candidate* const items = job.copies.of(query);
  Entry* const table = job.tables != nullptr ? job.tables + size_t{blockIdx.x} * job.table_size
                                             : dynamic_shared<Entry>();
  for (uint32_t i = threadIdx.x; i < job.table_size; i += blockDim.x) table[i] = kFree;
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
    const uint32_t other = enter(table, job.table_size, job.pages.row_slot(items[i].position), i);
    if (other == i) continue;
    Candidate& better = items[min(i, other)];
    Candidate& worse = items[max(i, other)];
    worse.key = kNoKey;
    if (job.probes.items != nullptr)
      better.position = probed_first(job, query, better.position, worse.position);
  }
  __syncthreads();
  const uint32_t keep = job.copies.capacity / 2;
  write_hits(NoRescorer{job.pages}, destination, query, items, min(close_up(items, count), keep),
             keep);
}

}  // namespace

DistinctRows::DistinctRows(Arena& arena, const Pages& pages, size_t queries, uint32_t keep,
                           bool by_earlier_probe)
    : pages_(pages),
      copies_(arena, queries, 2 * keep),
      by_earlier_probe_(by_earlier_probe),
      table_size_(std::bit_ceil(3 * keep)),
      tables_(table_size_ * sizeof(Entry) > kMostSharedBytes
                  ? arena.take<Entry>(queries * table_size_)
                  : nullptr) {}

void DistinctRows::run(const Workspace& workspace, const QuerySet& set, const Candidates& probes,
                       const Destination& destination) const {
  const Grid grid{static_cast<unsigned>(set.count),
                  std::min<int>(round_up(copies_.capacity, 32U), kMostThreads),
                  tables_ != nullptr ? 0 : table_size_ * sizeof(Entry)};
  launch_pdl(
      drop_worse_copies, grid, workspace,
      Job{pages_, set, copies_, by_earlier_probe_ ? probes : Candidates{}, table_size_, tables_},
      destination);
}

}  // namespace gpuann::cuda
