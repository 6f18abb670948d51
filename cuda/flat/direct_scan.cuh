// The warp-level step of the direct scan.
#pragma once

#include "cuda/device/ptx.cuh"
#include "cuda/device/score.cuh"
#include "cuda/flat/direct_scan.hpp"

namespace gpuann::cuda {

// kDirectGroup vectors that lie at a constant distance.
struct RowGroup {
  const std::byte* start;
  int row_bytes;
  int count;                       // that exist; 0 or less if none does
  uint32_t allowed;                // a bit for each that may be found
  const float* bonuses = nullptr;  // see CentroidView

  __device__ const std::byte* address(int row) const { return start + row * row_bytes; }
};

// As RowGroup. Lane r holds the address of row r.
struct GatheredGroup {
  unsigned long long mine;
  int count;
  uint32_t allowed = kAllLanes;

  __device__ const std::byte* address(int row) const {
    return reinterpret_cast<const std::byte*>(__shfl_sync(kAllLanes, mine, row));
  }
};

struct MatrixRows {
  using Vector = FloatVector;
  static constexpr int kLeastBlocks = 3;  // on a multiprocessor, for a lone query

  const float* values;
  int dimension;
  uint32_t count;
  const uint8_t* excluded;  // [row], or null: non-zero for one that is not to be found
  const float* bonuses = nullptr;

  __device__ RowGroup group(uint32_t row) const {
    // One ballot turns the group's bytes into bits. A ballot on a constant crashes ptxas in CUDA
    // 12.1 to 12.6, so none is taken when there are no bytes.
    const uint32_t mine = row + lane_id() % kDirectGroup;
    const uint32_t allowed = excluded == nullptr
                                 ? kAllLanes
                                 : __ballot_sync(kAllLanes, mine >= count || excluded[mine] == 0);
    return {reinterpret_cast<const std::byte*>(values + size_t{row} * dimension), dimension * 4,
            static_cast<int>(count - row), allowed, bonuses != nullptr ? bonuses + row : nullptr};
  }
};

// Blocks of 256 threads on a multiprocessor that leave the registers to sum a group for one query.
template <class Vector>
constexpr int kBlocksOfGroups = Vector::kPerWord < 4 ? 4 : 3;

static_assert(kDirectGroup == 8 && kPageRows % kDirectGroup == 0);

template <class Vector, bool INNER_PRODUCT, int QUERIES, class Group>
__device__ __forceinline__ float sum_group(const Group& rows,
                                           const float* const (&queries)[QUERIES], int dimension) {
  const auto vector = [&](int r) { return Vector(rows.address(min(r, rows.count - 1))); };
  const Vector vectors[kDirectGroup] = {vector(0), vector(1), vector(2), vector(3),
                                        vector(4), vector(5), vector(6), vector(7)};
  float sums[QUERIES * kDirectGroup] = {};
#pragma unroll(QUERIES == 1 && Vector::kPerWord == 1 ? 4 : 2)
  for (int at = lane_id(); at * Vector::kPerWord < dimension; at += 32) {
    typename Vector::Word words[kDirectGroup];
#pragma unroll
    for (int r = 0; r < kDirectGroup; ++r) words[r] = __ldg(vectors[r].words + at);
#pragma unroll
    for (int part = 0; part < Vector::kPerWord; ++part) {
      const int i = at * Vector::kPerWord + part;
      if (part > 0 && i >= dimension) continue;
#pragma unroll
      for (int q = 0; q < QUERIES; ++q) {
        const float query = queries[q][i];
#pragma unroll
        for (int r = 0; r < kDirectGroup; ++r) {
          float& sum = sums[q * kDirectGroup + r];
          sum = add_component<INNER_PRODUCT>(sum, query, vectors[r].component(words[r], part));
        }
      }
    }
  }
  return warp_sum_each(sums);
}

// By one warp: scores group number `group` against the queries of `set` from `first` on, and writes
// their keys at places `place` and on. A lane gets the least key of query lane / (32 / QUERIES),
// which it writes too if the keys' groups are these.
template <class Vector, int QUERIES, class Group>
__device__ __forceinline__ uint32_t score_group(const Group& rows, uint32_t group,
                                                const Queries& queries, const QuerySet& set,
                                                int first, const DenseKeys& keys, uint32_t place) {
  constexpr int kLanesOfQuery = 32 / QUERIES;
  constexpr int kLanesOfRow = kLanesOfQuery / kDirectGroup;
  const int query = lane_id() / kLanesOfQuery;
  const int row = lane_id() % kLanesOfQuery / kLanesOfRow;

  uint32_t key = kNoKey;
  if (rows.count > 0 && rows.allowed % (1U << kDirectGroup) != 0) {
    const float* values[QUERIES];
#pragma unroll
    for (int q = 0; q < QUERIES; ++q) values[q] = queries[set[min(first + q, set.count - 1)]];
    float bonus = 0;
    if constexpr (requires { rows.bonuses; }) {
      if (rows.bonuses != nullptr && row < rows.count)
        bonus = rows.bonuses[row] * queries.lengths[set[min(first + query, set.count - 1)]];
    }
    const float score = queries.inner_product
                            ? sum_group<Vector, true>(rows, values, queries.dimension)
                            : sum_group<Vector, false>(rows, values, queries.dimension);
    if (row < rows.count && (rows.allowed >> row & 1) != 0) key = to_key(score - bonus);
  }
  uint32_t least = key;
#pragma unroll
  for (int distance = kLanesOfRow; distance < kLanesOfQuery; distance *= 2) {
    least = min(least, __shfl_xor_sync(kAllLanes, least, distance));
  }
  if (first + query >= set.count || lane_id() % kLanesOfRow != 0) return least;
  const size_t at = size_t{place + query} * (keys.stride / kDirectGroup) + group;
  keys.keys[at * kDirectGroup + row] = key;
  if (row == 0 && keys.group == kDirectGroup) keys.minima[at] = least;
  return least;
}

// By one warp: gives exact keys to the candidates from `first` on, as many as make a group, of
// `count` in all. Lane r gets the score of the r-th.
template <class Vector>
__device__ __forceinline__ float rescore_group(const Pages& pages, const Queries& queries,
                                               uint32_t query, Candidate* items, uint32_t first,
                                               uint32_t count, bool prefetches) {
  constexpr int kLanesOfRow = 32 / kDirectGroup;
  const float* const values[] = {queries[query]};
  const uint32_t mine = first + lane_id() % kDirectGroup;
  const uint32_t position = items[min(mine, count - 1)].position;
  const GatheredGroup rows{reinterpret_cast<unsigned long long>(pages.vector(position)),
                           kDirectGroup};
  const bool is_writer = lane_id() < kDirectGroup && mine < count;
  if (prefetches && is_writer && pages.layout.vector_bytes >= 32)
    prefetch_to_l2(reinterpret_cast<const void*>(round_up(rows.mine, 16ULL)),
                   pages.layout.vector_bytes / 16 * 16 - 16);
  const float sum = queries.inner_product
                        ? sum_group<Vector, true>(rows, values, queries.dimension)
                        : sum_group<Vector, false>(rows, values, queries.dimension);
  const float score = __shfl_sync(kAllLanes, sum, lane_id() * kLanesOfRow);
  if (is_writer) {
    const bool allowed =
        (pages.allowed_rows(position / kPageRows) >> position % kPageRows & 1) != 0;
    items[mine].key = allowed ? to_key(score) : kNoKey;
  }
  return score;
}

}  // namespace gpuann::cuda
