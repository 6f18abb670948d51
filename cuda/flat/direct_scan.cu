#include "cuda/flat/direct_scan.hpp"

#include <algorithm>

#include "cuda/device/ptx.cuh"
#include "cuda/flat/direct_scan.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

constexpr int kThreads = kPageRows / kDirectGroup * 32;  // a block takes a page

template <class StoredVector>
struct PagedRows {
  using Vector = StoredVector;
  static constexpr int kLeastBlocks = kBlocksOfGroups<Vector>;

  Pages pages;
  uint32_t first_position;
  uint32_t count;

  __device__ void prefetch(uint32_t page) const {
    const uint32_t page_bytes = kPageRows * pages.layout.vector_bytes;
    if (page_bytes > tuning::kLargestPrefetchedPage) return;
    const uint32_t row = (page + tuning::kPrefetchAheadBytes / page_bytes) * kPageRows;
    if (row < count) prefetch_to_l2(pages.vector(first_position + row), page_bytes);
  }

  __device__ RowGroup group(uint32_t row) const {
    const uint32_t position = first_position + row;
    return {
        pages.vector(position), pages.layout.vector_bytes, static_cast<int>(count - row),
        static_cast<uint32_t>(pages.allowed_rows(position / kPageRows) >> position % kPageRows)};
  }
};

template <class StoredVector>
struct GatheredRows {
  using Vector = StoredVector;
  static constexpr int kLeastBlocks = kBlocksOfGroups<Vector>;

  Pages pages;
  const uint32_t* positions;
  uint32_t count;

  __device__ GatheredGroup group(uint32_t row) const {
    const uint32_t position = positions[min(row + lane_id() % kDirectGroup, count - 1)];
    return {reinterpret_cast<unsigned long long>(pages.vector(position)),
            static_cast<int>(count - row)};
  }
};

// Blocks with the same rows are neighbours, so all but the first find them in L2. Unless it is told
// how few blocks will do, the compiler saves registers by keeping fewer loads in flight.
template <class Source, int QUERIES>
__global__ void __launch_bounds__(kThreads, QUERIES > 1 ? 2 : Source::kLeastBlocks)
    score_rows(const Source source, const Queries queries, const QuerySet set,
               const DenseKeys keys) {
  pdl_wait();
  const int query_tiles = ceil_div(set.count, QUERIES);
  const int first = blockIdx.x % query_tiles * QUERIES;
  const uint32_t group = blockIdx.x / query_tiles * (kThreads / 32) + warp_id();
  if constexpr (requires { source.prefetch(0); }) {
    if (first == 0 && threadIdx.x == 0) source.prefetch(blockIdx.x / query_tiles);
  }
  const uint32_t least = score_group<typename Source::Vector, QUERIES>(
      source.group(group * kDirectGroup), group, queries, set, first, keys, first);
  if (keys.group == kDirectGroup) return;

  __shared__ uint32_t of_warps[QUERIES][kThreads / 32];
  if (lane_id() % (32 / QUERIES) == 0) of_warps[lane_id() / (32 / QUERIES)][warp_id()] = least;
  __syncthreads();
  if (warp_id() >= min(QUERIES, set.count - first)) return;
  const uint32_t of_page = warp_min(of_warps[warp_id()][lane_id() % (kThreads / 32)]);
  if (lane_id() == 0)
    keys.minima[size_t{keys.stride / kPageRows} * (first + warp_id()) + blockIdx.x / query_tiles] =
        of_page;
}

template <class Source>
DenseKeys scan(const Workspace& workspace, const Source& source, const Queries& queries,
               const QuerySet& set, DenseKeys keys) {
  const uint32_t pages = ceil_div(source.count, kPageRows);
  keys.length = pages * kPageRows;
  if (set.count == 1) {
    launch_pdl(score_rows<Source, 1>, {pages, kThreads}, workspace, source, queries, set, keys);
  } else {
    const Grid grid{pages * ceil_div(set.count, 4), kThreads};
    launch_pdl(score_rows<Source, 4>, grid, workspace, source, queries, set, keys);
  }
  return keys;
}

// ---- Re-ranking

constexpr int kRescoreThreads = 128;

// Block (query, y) takes every gridDim.y-th run of candidates, with a group of them for each warp.
template <class Vector>
__global__ void __launch_bounds__(kRescoreThreads, 2 * kBlocksOfGroups<Vector>)
    rescore(const Queries queries, const Pages pages, const Candidates candidates, uint32_t scored,
            bool prefetches) {
  pdl_wait();
  const uint32_t query = blockIdx.x;
  const uint32_t count = min(candidates.counts[query], candidates.capacity);
  for (uint32_t first = scored + (blockIdx.y * warp_count() + warp_id()) * kDirectGroup;
       first < count; first += gridDim.y * warp_count() * kDirectGroup)
    rescore_group<Vector>(pages, queries, query, candidates.of(query), first, count, prefetches);
}

}  // namespace

DenseKeys scan_matrix(const Workspace& workspace, const Queries& queries, const QuerySet& set,
                      const MatrixRows& rows, DenseKeys keys) {
  return scan(workspace, rows, queries, set, keys);
}

DenseKeys scan_vectors(const Workspace& workspace, const Queries& queries, const QuerySet& set,
                       const Pages& pages, const RowRun& run, uint32_t first_row, DenseKeys keys) {
  const uint32_t first = keys.first_position = run.first + first_row;
  const uint32_t count = std::min(run.rows - first_row, keys.stride);
  return with_vector(pages.layout.vector_type, [&]<class Vector>(std::type_identity<Vector>) {
    if (run.gathered == nullptr)
      return scan(workspace, PagedRows<Vector>{pages, first, count}, queries, set, keys);
    return scan(workspace, GatheredRows<Vector>{pages, run.gathered + first, count}, queries, set,
                keys);
  });
}

void rescore_candidates(const Workspace& workspace, const Queries& queries, int count,
                        const Pages& pages, const Candidates& candidates, uint32_t scored) {
  const int blocks_wanted = tuning::kRescoringBlocks * workspace.gpu().multiprocessors();
  const int groups = ceil_div(candidates.capacity, kDirectGroup);
  const int warps = std::min(groups, kRescoreThreads / 32);
  const Grid grid{dim3(count, std::clamp(blocks_wanted / count, 1, ceil_div(groups, warps))),
                  32 * warps};
  const bool prefetches = size_t{candidates.capacity} * count * pages.layout.vector_bytes <=
                          tuning::kMostPrefetchedCandidateBytes;
  with_vector(pages.layout.vector_type, [&]<class Vector>(std::type_identity<Vector>) {
    launch_pdl(rescore<Vector>, grid, workspace, queries, pages, candidates, scored, prefetches);
  });
}

}  // namespace gpuann::cuda
