// A warp takes a query, and its lanes take 32 candidates at a time. See src/backend/evidence.hpp.
#include "cuda/search/evidence.hpp"

#include "cuda/device/score.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

static_assert(CodeSample::kRemembered == 32, "each lane remembers one witness");

constexpr int kThreads = 256;
constexpr uint32_t kNoList = UINT32_MAX;

struct SampledRow {
  uint32_t list = kNoList;
  CodeSample code{};
  int copy_limit = 0;

  __device__ SampledRow of_lane(int lane) const {
    SampledRow row{
        __shfl_sync(kAllLanes, list, lane), {}, __shfl_sync(kAllLanes, copy_limit, lane)};
#pragma unroll
    for (int i = 0; i < CodeSample::kWords; ++i)
      row.code.words[i] = __shfl_sync(kAllLanes, code.words[i], lane);
    return row;
  }
};

__device__ CodeSample sample_code(const Pages& pages, PageEntry page, uint32_t row) {
  const uint32_t* const code = pages.codes(page) + row;
  CodeSample sample;
#pragma unroll
  for (int i = 0; i < CodeSample::kWords; ++i)
    sample.words[i] = code[CodeSample::word_at(i, pages.layout.code_words) * kPageRows];
  return sample;
}

__device__ SampledRow sample_row(const Pages& pages, uint32_t position) {
  const PageEntry page = pages.entries[position / kPageRows];
  const CodeSample code = sample_code(pages, page, position % kPageRows);
  const PageEntry first = pages.entries[pages.heads[page.list].first];
  return {page.list, code, code.copy_limit(sample_code(pages, first, 0))};
}

// Each lane's `list` is one of the probes, or kNoList.
__device__ int rank_among(const Candidate* probes, int count, uint32_t list) {
  int rank = 0;
  bool found = list == kNoList;
  for (int first = 0; first < count && !__all_sync(kAllLanes, found); first += 32) {
    const uint32_t mine = probes[min(first + lane_id(), count - 1)].position;
#pragma unroll
    for (int lane = 0; lane < 32; ++lane) {
      if (__shfl_sync(kAllLanes, mine, lane) == list && !found) rank = first + lane, found = true;
    }
  }
  return rank;
}

__device__ void weigh_witnesses(const FinishedSearch& search, uint32_t query, Evidence& evidence) {
  const int count = search.candidates.capacity;
  const int probes = search.probes.counts[query];
  const int wanted = static_cast<int>(witnesses_wanted(search.k));
  SampledRow remembered;
  int witnesses = 0;
  float lateness = 0;
  for (int first = 0; first < count && witnesses < wanted; first += 32) {
    const int mine = first + lane_id();
    const SampledRow row =
        mine < count ? sample_row(search.pages, search.candidates.of(query)[mine].position)
                     : SampledRow{};
    const int rank = rank_among(search.probes.of(query), probes, row.list);
    for (int lane = 0; lane < min(32, count - first) && witnesses < wanted; ++lane) {
      const SampledRow next = row.of_lane(lane);
      const bool is_copy = next.list == remembered.list &&
                           next.code.bytes_unlike(remembered.code) <= next.copy_limit;
      if (__any_sync(kAllLanes, is_copy)) continue;
      if (lane_id() == witnesses % 32) remembered = next;
      if (lane_id() == lane) lateness += lateness_of(rank, probes);
      ++witnesses;
    }
  }
  evidence.lateness = warp_sum(lateness) / witnesses;
  evidence.witnesses = witnesses;
}

__device__ float late_hits(const FinishedSearch& search, uint32_t query, double last_hit) {
  LateCandidates late;
  for (int i = first_late_candidate(search.rerank, search.k) + lane_id(); i < search.rerank;
       i += 32)
    late.add(from_key(search.candidates.of(query)[i].key) - last_hit);
  const LateCandidates all{warp_sum(late.count), warp_sum(late.hits), warp_sum(late.sum),
                           warp_sum(late.sum_of_squares)};
  return all.share_of_hits(search.k);
}

// As BlindSpots::measure(), by the whole block. Its queries share one reading of the directions.
__device__ BlindSpots::Query measure_query(const FinishedSearch& search, uint32_t query) {
  constexpr int kDirections = BlindSpots::kDirections;
  __shared__ float staged[kDirections + 1][kThreads];
  const int dimension = search.queries.dimension;
  float products[kDirections] = {};
  float square = 0;
  if (search.blind_spots == nullptr) {
    if (search.longest_square == nullptr) return {};
#pragma unroll 8
    for (int i = lane_id(); i < dimension; i += 32)
      square = fmaf(search.queries[query][i], search.queries[query][i], square);
    return {.square = warp_sum(square)};
  }
  for (int first = 0; first < dimension; first += kThreads) {
    const int mine = first + threadIdx.x;
#pragma unroll
    for (int j = 0; j <= kDirections; ++j)
      staged[j][threadIdx.x] =
          mine < dimension ? __ldg(search.blind_spots + j * dimension + mine) : 0;
    float values[kThreads / 32];
#pragma unroll
    for (int step = 0, i = first + lane_id(); step < kThreads / 32; ++step, i += 32)
      values[step] = i < dimension ? search.queries[query][i] : 0;
    __syncthreads();
#pragma unroll
    for (int step = 0, i = lane_id(); step < kThreads / 32; ++step, i += 32) {
      const float component = values[step] - staged[kDirections][i];
      square = fmaf(component, component, square);
#pragma unroll
      for (int j = 0; j < kDirections; ++j)
        products[j] = fmaf(component, staged[j][i], products[j]);
    }
    __syncthreads();
  }
  const float product = warp_sum_each(products);
  return {warp_sum(product * product) * kDirections / 32, warp_sum(square)};
}

__device__ uint32_t probed_rows(const FinishedSearch& search, uint32_t query) {
  uint32_t rows = 0;
  for (uint32_t i = lane_id(); i < search.probes.counts[query]; i += 32)
    rows += search.pages.heads[search.probes.of(query)[i].position].rows;
  return warp_sum(rows);
}

__global__ void __launch_bounds__(kThreads, 4)
    weigh_queries(const __grid_constant__ FinishedSearch search, int count, Evidence* all) {
  pdl_wait();
  const int64_t query = warp_item();
  const bool reranks = search.hits.items != nullptr;
  BlindSpots::Query measured;
  if (reranks) measured = measure_query(search, min(query, count - int64_t{1}));
  if (query >= count) return;
  Evidence evidence;
  if (search.skipped[query] == 0) {
    evidence = {.witnesses = 0, .rows = probed_rows(search, query)};
    if (search.candidates.counts[query] == search.candidates.capacity) {
      weigh_witnesses(search, query, evidence);
      if (reranks) {
        measured.last_score = from_key(search.hits.of(query)[search.k - 1].key);
        evidence.late_hits = late_hits(search, query, measured.last_score);
      }
    }
    evidence.hidden = search.blind_rule.hides(
        measured, search.longest_square != nullptr ? *search.longest_square : 0);
  }
  if (lane_id() == 0) all[query] = evidence;
}

// A warp for each vector. Squares order as their bits do.
template <class Vector>
__global__ void find_longest(const PageLayout layout, const uint8_t* vectors, int64_t count,
                             float* longest_square) {
  if (warp_item() >= count) return;
  const Vector vector(vectors + warp_item() * layout.vector_bytes);
  float square = 0;
#pragma unroll 8
  for (int i = lane_id(); i < layout.vector_dimension; i += 32)
    square = fmaf(vector[i], vector[i], square);
  square = warp_sum(square);
  if (lane_id() == 0 && square > *longest_square)
    atomicMax(reinterpret_cast<uint32_t*>(longest_square), __float_as_uint(square));
}

__device__ void add_to(int64_t& total, uint32_t count) {
  atomicAdd(reinterpret_cast<unsigned long long*>(&total), count);
}

__global__ void count_queries(const __grid_constant__ FinishedSearch search, int count,
                              Work* work) {
  const int64_t query = warp_item();
  if (query >= count || search.skipped[query] != 0) return;
  const uint32_t rows = probed_rows(search, query);
  if (lane_id() != 0) return;
  add_to(work->probes, search.probes.counts[query]);
  add_to(work->rows_scanned, rows);
  if (search.scored != nullptr) add_to(work->rows_reranked, search.scored[query]);
}

}  // namespace

void note_longest(const Workspace& workspace, const PageLayout& layout, const uint8_t* vectors,
                  int64_t count, float* longest_square) {
  with_vector(layout.vector_type, [&]<class Vector>(std::type_identity<Vector>) {
    launch(find_longest<Vector>, warp_each(count), workspace, layout, vectors, count,
           longest_square);
  });
}

void gather_evidence(const Workspace& workspace, const FinishedSearch& search, int count,
                     Evidence* evidence) {
  launch_pdl(weigh_queries, {ceil_div(count + 0U, kThreads / 32U), kThreads}, workspace, search,
             count, evidence);
}

void count_work(const Workspace& workspace, const FinishedSearch& search, int count, Work* work) {
  launch(count_queries, warp_each(count), workspace, search, count, work);
}

}  // namespace gpuann::cuda
