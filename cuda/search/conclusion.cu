// A block takes a query. It enters the copies in a hash table by their row slots, and a thread that
// finds its slot there already drops the worse of the two. What is left is closed up, in order.
// Then each warp re-ranks a group of candidates at a time, and the block selects among them.
#include "cuda/search/conclusion.hpp"

#include <algorithm>
#include <bit>

#include "cuda/flat/direct_scan.cuh"
#include "cuda/topk/topk.cuh"

namespace gpuann::cuda {
namespace {

using Entry = unsigned long long;  // a row slot, and under it the number of a copy
constexpr Entry kFree = ~Entry{0};
constexpr size_t kMostSharedBytes = 32 << 10;
constexpr int kMostThreads = 256;

struct Job {
  Pages pages;
  Queries queries;
  QuerySet set;
  Candidates scanned;
  Candidates candidates;
  Candidates probes;    // empty unless the earlier probe counts
  uint32_t table_size;  // a power of two
  Entry* tables;
  uint32_t rerank;
  bool stops_early;
  bool prefetches;
  uint32_t* scored;
  float* exact_distances;
  uint32_t k;
  uint32_t room;  // of the top-k
  Candidate* spill;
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

// Gives how many rows it leaves among the candidates.
__device__ uint32_t drop_worse_copies(const Job& job, uint32_t query) {
  const uint32_t count = job.scanned.counts[query];
  Candidate* const items = job.scanned.of(query);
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
  const uint32_t rows = min(close_up(items, count), job.candidates.capacity);
  write_hits(NoRescorer{job.pages}, {.kept = job.candidates}, query, items, rows, rows);
  return rows;
}

// For vectors on the host, which take so long to read that it pays to stop early. The first k are
// scored, and show the codes' error. Then each warp scores one more at a time, until k rows are
// better than the next is likely to be. Those that are left get their likely scores, for the
// evidence. It gives how many it scored.
template <class Vector>
__device__ uint32_t rescore_doubtful(const Job& job, uint32_t query, Candidate* items,
                                     uint32_t count) {
  __shared__ float2 of_warps[kMostThreads / 32];
  __shared__ uint32_t better;
  float2 errors{};  // their sum, and that of their squares
  for (uint32_t done = 0; done < count;) {
    const uint32_t end =
        min(count, max(done + warp_count(), max(job.k, tuning::kFewestSeenErrors + 0)));
    for (uint32_t i = done + warp_id(); i < end; i += warp_count()) {
      const Candidate item = items[i];
      const float score = exact_score(job.queries[query], Vector(job.pages.vector(item.position)),
                                      job.queries.dimension, job.queries.inner_product);
      const float error = score - from_key(item.key);
      errors = {errors.x + error, fmaf(error, error, errors.y)};
      const bool allowed =
          (job.pages.allowed_rows(item.position / kPageRows) >> item.position % kPageRows & 1) != 0;
      __syncwarp();
      if (lane_id() == 0) items[i].key = allowed ? to_key(score) : kNoKey;
    }
    done = end;
    if (done == count) break;
    if (lane_id() == 0) of_warps[warp_id()] = errors;
    if (threadIdx.x == 0) better = 0;
    __syncthreads();
    const float2 of_warp = lane_id() < warp_count() ? of_warps[lane_id()] : float2{};
    // The first were chosen for their errors, so a mean that favours stopping counts as deviation.
    const float mean = fminf(warp_sum(of_warp.x) / done, 0);
    const float deviation = sqrtf(fmaxf(warp_sum(of_warp.y) / done - mean * mean, 0));
    const float least = from_key(items[done].key) + mean - tuning::kDoubtfulDeviations * deviation;
    for (uint32_t i = threadIdx.x; i < done; i += blockDim.x) {
      if (from_key(items[i].key) < least) atomicAdd(&better, 1U);
    }
    __syncthreads();
    const bool is_settled = better >= job.k;
    __syncthreads();
    if (!is_settled) continue;
    for (uint32_t i = done + threadIdx.x; i < count; i += blockDim.x)
      items[i].key = to_key(fmaxf(from_key(items[i].key) + mean, least));
    return done;
  }
  return count;
}

template <class Vector>
__global__ void __launch_bounds__(kMostThreads, kBlocksOfGroups<Vector>)
    conclude(const __grid_constant__ Job job, const __grid_constant__ Destination destination) {
  pdl_wait();
  const uint32_t query = job.set[blockIdx.x];
  const uint32_t found =
      job.table_size != 0 ? drop_worse_copies(job, query) : job.scanned.counts[query];
  Candidate* const items = job.candidates.of(query);
  const NoRescorer rows{job.pages};
  uint32_t scored = Search::reranked(found, job.candidates.capacity, job.rerank);
  if (job.rerank == 0) {
    write_hits(rows, destination, query, items, min(found, job.k), job.k);
    if (job.exact_distances == nullptr) return;
    scored = min(found, job.k);
    __syncthreads();
  }
  const uint32_t read =
      job.stops_early ? rescore_doubtful<Vector>(job, query, items, scored) : scored;
  if (threadIdx.x == 0) job.scored[query] = read;
  for (uint32_t first = warp_id() * kDirectGroup; first < scored && !job.stops_early;
       first += warp_count() * kDirectGroup) {
    const float score =
        rescore_group<Vector>(job.pages, job.queries, query, items, first, scored, job.prefetches);
    const uint32_t mine = first + lane_id();
    if (job.exact_distances != nullptr && lane_id() < kDirectGroup && mine < scored)
      job.exact_distances[size_t{query} * job.k + mine] = fmaf(destination.factor, score, 0.0F);
  }
  if (job.rerank == 0) return;
  __syncthreads();
  block_topk(CandidateSource::Row{items, scored}, rows, destination, query, job.k,
             block_hits(job.spill, job.room), job.room);
}

}  // namespace

Conclusion::Conclusion(Arena& arena, const Search& search, const SearchedLists& lists,
                       size_t queries)
    : pages_(lists.pages),
      rerank_(search.rerank),
      stops_early_(stops_early(search, lists)),
      by_earlier_probe_(search.evidence != nullptr),
      scanned_(arena, queries, search.depth() * pages_.layout.copies),
      candidates_(pages_.layout.copies == 2 ? Candidates(arena, queries, search.depth())
                                            : scanned_),
      scored_(arena.take<uint32_t>(queries)),
      topk_(arena, rerank_ != 0 ? queries : 0, search.results.k) {
  if (pages_.layout.copies == 1) return;
  table_size_ = std::bit_ceil(3 * candidates_.capacity);
  if (table_size_ * sizeof(Entry) > kMostSharedBytes)
    tables_ = arena.take<Entry>(queries * table_size_);
}

void Conclusion::run(const Workspace& workspace, const Queries& queries, const QuerySet& set,
                     const Candidates& probes, const Destination& destination,
                     float* exact_distances) const {
  const uint32_t wanted =
      rerank_ != 0 ? 32 * ceil_div(rerank_, kDirectGroup) : round_up(scanned_.capacity, 32U);
  Grid grid = topk_.grid(set.count, std::min<int>(wanted, kMostThreads));
  if (rerank_ == 0) grid.shared_bytes = 0;
  if (tables_ == nullptr)
    grid.shared_bytes = std::max(grid.shared_bytes, table_size_ * sizeof(Entry));
  const size_t vector_bytes = size_t{rerank_} * set.count * pages_.layout.vector_bytes;
  const Job job{pages_,
                queries,
                set,
                scanned_,
                candidates_,
                by_earlier_probe_ ? probes : Candidates{},
                table_size_,
                tables_,
                rerank_,
                stops_early_,
                vector_bytes <= tuning::kMostPrefetchedCandidateBytes,
                scored_,
                exact_distances,
                topk_.keep(),
                topk_.room(),
                topk_.spill()};
  with_vector(pages_.layout.vector_type, [&]<class Vector>(std::type_identity<Vector>) {
    launch_pdl(conclude<Vector>, grid, workspace, job, destination);
  });
}

}  // namespace gpuann::cuda
