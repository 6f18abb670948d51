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
  static constexpr int kLeastBlocks = 4;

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
  static constexpr int kLeastBlocks = 4;

  // As RowGroup. Lane r holds the address of row r.
  struct Group {
    unsigned long long mine;
    int count;
    uint32_t allowed = kAllLanes;

    __device__ const std::byte* address(int row) const {
      return reinterpret_cast<const std::byte*>(__shfl_sync(kAllLanes, mine, row));
    }
  };

  Pages pages;
  const uint32_t* positions;
  uint32_t count;

  __device__ Group group(uint32_t row) const {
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

constexpr int kRescoreThreads = 256;

// Block (query, y) takes every gridDim.y-th run of candidates, one for each warp.
template <class Vector>
__global__ void __launch_bounds__(kRescoreThreads)
    rescore(const Queries queries, const Pages pages, const Candidates candidates, float* distances,
            float factor, uint32_t scored) {
  pdl_wait();
  const uint32_t query = blockIdx.x;
  const uint32_t count = min(candidates.counts[query], candidates.capacity);
  Candidate* const items = candidates.of(query);
  const uint32_t warps = gridDim.y * warp_count();
  // Each lane first looks up one vector's address, so that the look-ups overlap.
  for (uint32_t first = scored + blockIdx.y * warp_count() + warp_id(); first < count;
       first += 32 * warps) {
    const uint32_t mine = first + lane_id() * warps;
    const auto address = reinterpret_cast<unsigned long long>(
        mine < count ? pages.vector(items[mine].position) : nullptr);
    float my_score = 0;
    for (int lane = 0; lane < 32 && first + lane * warps < count; ++lane) {
      const Vector row(reinterpret_cast<const void*>(__shfl_sync(kAllLanes, address, lane)));
      const float score =
          exact_score(queries[query], row, queries.dimension, queries.inner_product);
      if (lane_id() == lane) my_score = score;
    }
    if (mine >= count) continue;
    const uint32_t position = items[mine].position;
    const bool allowed =
        (pages.allowed_rows(position / kPageRows) >> position % kPageRows & 1) != 0;
    items[mine].key = allowed ? to_key(my_score) : kNoKey;
    if (distances != nullptr) {
      distances[size_t{query} * candidates.capacity + mine] = fmaf(factor, my_score, 0.0F);
    }
  }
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
  if (run.gathered != nullptr) {
    const uint32_t* const positions = run.gathered + first;
    return pages.layout.half_vectors
               ? scan(workspace, GatheredRows<HalfVector>{pages, positions, count}, queries, set,
                      keys)
               : scan(workspace, GatheredRows<FloatVector>{pages, positions, count}, queries, set,
                      keys);
  }
  if (pages.layout.half_vectors) {
    return scan(workspace, PagedRows<HalfVector>{pages, first, count}, queries, set, keys);
  }
  return scan(workspace, PagedRows<FloatVector>{pages, first, count}, queries, set, keys);
}

void rescore_candidates(const Workspace& workspace, const Queries& queries, int count,
                        const Pages& pages, const Candidates& candidates, float* distances,
                        float factor, uint32_t scored) {
  const int blocks_wanted = tuning::kRescoringBlocks * workspace.gpu().multiprocessors();
  const int most = ceil_div(candidates.capacity, kRescoreThreads / 32);
  const Grid grid{dim3(count, std::clamp(blocks_wanted / count, 1, most)), kRescoreThreads};
  launch_pdl(pages.layout.half_vectors ? rescore<HalfVector> : rescore<FloatVector>, grid,
             workspace, queries, pages, candidates, distances, factor, scored);
}

}  // namespace gpuann::cuda
