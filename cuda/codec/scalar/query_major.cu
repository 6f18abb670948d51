// The query-major scan of scalar codes, for small batches and for retries. A block takes one query
// and a part of one of its lists. It rounds P (q - o) to signed bytes, on a scale of their own, and
// then each thread multiplies one row by them, four components to an instruction (dp4a). Nothing is
// planned beforehand: the block finds where its keys go from the lengths of the earlier lists.
#include <algorithm>

#include "cuda/codec/scalar/scans.cuh"
#include "cuda/scan/grouped_scan.cuh"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

constexpr int kVectorsOfWarp = 4;

// A warp for each component of each kVectorsOfWarp vectors.
__global__ void project_vectors(const ScalarView codes, const float* vectors, const QuerySet set,
                                float* out) {
  const auto [dimension, components, bits] = codes.shape;
  const int64_t first = warp_item() / components * kVectorsOfWarp;
  const size_t component = warp_item() % components;
  pdl_wait();
  if (first >= set.count) return;
  const float* mine[kVectorsOfWarp];
#pragma unroll
  for (int v = 0; v < kVectorsOfWarp; ++v)
    mine[v] = vectors + size_t{set[min(first + v, set.count - int64_t{1})]} * dimension;

  constexpr int kInFlight = 8;
  float sums[kVectorsOfWarp] = {};
  for (int start = lane_id(); start < dimension; start += 32 * kInFlight) {
    float weights[kInFlight] = {};
    float centre[kInFlight] = {};
    float values[kInFlight][kVectorsOfWarp] = {};
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      const int i = start + 32 * j;
      if (i >= dimension) continue;
      weights[j] = __ldg(codes.projection + component * dimension + i);
      if (codes.projected_origins != nullptr) centre[j] = __ldg(codes.centre + i);
#pragma unroll
      for (int v = 0; v < kVectorsOfWarp; ++v) values[j][v] = mine[v][i];
    }
#pragma unroll
    for (int at = 0; at < kInFlight * kVectorsOfWarp; ++at) {
      const int j = at / kVectorsOfWarp, v = at % kVectorsOfWarp;
      sums[v] = fmaf(weights[j], values[j][v] - centre[j], sums[v]);
    }
  }
  const float sum = warp_sum_each(sums);
  const int64_t place = first + lane_id() * kVectorsOfWarp / 32;
  if (lane_id() % (32 / kVectorsOfWarp) == 0 && place < set.count)
    out[place * components + component] = sum;
}

constexpr int kThreads = 256;
constexpr int kPagesAtOnce = kThreads / kPageRows;
constexpr uint32_t kGroup = 32;  // see DenseKeys

// Arrays are indexed by a query's place in the set.
struct Job {
  Pages pages;
  ScalarView codes;
  ProbedQueries input;
  QuerySet set;
  DenseKeys keys;
  uint32_t first_page;  // of all that a query probes, in this round
  uint32_t parts;       // of each list
  float* projected;     // [place][components]
  uint32_t* entries;    // [place][keys.stride / kPageRows]
  uint32_t* lengths;
};

// What a block works out for its query and list.
struct Pairing {
  float base;             // |q - o|^2, or -q.o
  float largest;          // of the components that are to be rounded
  uint32_t pages_before;  // in the query's earlier lists
};

// It leaves the components in shared memory, rounded.
__device__ Pairing pair_up(const Job& job, uint32_t place, uint32_t probe, uint32_t list) {
  __shared__ Pairing of_warps[kThreads / 32];
  const auto [dimension, components, bits] = job.codes.shape;
  const uint32_t query = job.set[place];
  const bool inner_product = job.input.queries.inner_product;
  const auto component = [&, components = components](int i) {
    if (i >= components) return 0.0F;
    const float projected = job.projected[size_t{place} * components + i];
    return inner_product
               ? projected
               : projected - __ldg(job.codes.projected_origins + size_t{list} * components + i);
  };

  Pairing mine{};
#pragma unroll 4
  for (int i = threadIdx.x; i < dimension; i += kThreads) {
    const float q = job.input.queries[query][i];
    const float o = __ldg(job.codes.origins + size_t{list} * dimension + i);
    mine.base = inner_product ? add_component<true>(mine.base, q, o)
                              : add_component<false>(mine.base, q, o);
    mine.largest = fmaxf(mine.largest, fabsf(component(i)));
  }
  for (uint32_t earlier = threadIdx.x; earlier < probe; earlier += kThreads)
    mine.pages_before += ceil_div(job.pages.heads[job.input.list(query, earlier)].rows, kPageRows);
  const auto over_warp = [](const Pairing& own) {
    return Pairing{warp_sum(own.base), warp_max(own.largest), warp_sum(own.pages_before)};
  };
  mine = over_warp(mine);
  if (lane_id() == 0) of_warps[warp_id()] = mine;
  __syncthreads();
  const Pairing whole = over_warp(lane_id() < kThreads / 32 ? of_warps[lane_id()] : Pairing{});

  for (int i = threadIdx.x; i < job.codes.shape.groups() * ScalarShape::kGroupComponents;
       i += kThreads)
    dynamic_shared<int8_t>()[i] =
        whole.largest != 0 ? __float2int_rn(component(i) / whole.largest * INT8_MAX) : 0;
  __syncthreads();
  return whole;
}

// `code` is a row's first word in its page.
template <int BITS>
__device__ __forceinline__ int32_t multiply_row(const uint32_t* code, int groups) {
  constexpr ScalarShape kShape{.bits = BITS};
  constexpr int kInFlight = BITS <= 2 ? 12 : 24 / BITS;  // groups
  int32_t sums[2] = {};
  for (int first = 0; first < groups; first += kInFlight) {
    uint32_t words[kInFlight][BITS];
#pragma unroll
    for (int at = 0; at < kInFlight * BITS; ++at) {
      words[at / BITS][at % BITS] =
          first + at / BITS < groups ? __ldcg(code + (first * BITS + at) * kPageRows) : 0;
    }
#pragma unroll
    for (int g = 0; g < kInFlight; ++g) {
      if (first + g >= groups) break;
      const int4 low = dynamic_shared<int4>()[2 * (first + g)];
      const int4 high = dynamic_shared<int4>()[2 * (first + g) + 1];
      const int32_t query[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int f = 0; f < 8; ++f) {
        const auto levels =
            static_cast<int32_t>(kShape.levels(f, [&](int i) { return words[g][i]; }));
        sums[f % 2] = __dp4a(levels, query[f], sums[f % 2]);
      }
    }
  }
  return sums[0] + sums[1];
}

// Block (probe * parts + part, place) takes every parts-th run of the list's pages.
template <int BITS>
__global__ void __launch_bounds__(kThreads, 4) scan_lists(const __grid_constant__ Job job) {
  pdl_wait();
  const uint32_t place = blockIdx.y;
  const uint32_t query = job.set[place];
  const uint32_t probe = blockIdx.x / job.parts;
  const uint32_t probes = job.input.probes.counts[query];
  if (probes == 0 && blockIdx.x == 0 && threadIdx.x == 0) job.lengths[place] = 0;
  if (probe >= probes) return;
  const uint32_t list = job.input.list(query, probe);
  const ListHead head = job.pages.heads[list];
  const uint32_t pages = ceil_div(head.rows, kPageRows);
  const uint32_t first = blockIdx.x % job.parts * kPagesAtOnce;
  if (first >= max(pages, 1U)) return;

  const PageLayout& layout = job.pages.layout;
  const uint32_t stride = job.parts * kPagesAtOnce;
  const auto prefetch = [&](uint32_t page) {
    if (threadIdx.x % kPageRows == 0 && page < pages)
      prefetch_to_l2(job.pages.codes(head.first + page), layout.tag_at() * sizeof(uint32_t));
  };
  prefetch(first + threadIdx.x / kPageRows);
  const Pairing pairing = pair_up(job, place, probe, list);
  const uint32_t round_pages = job.keys.stride / kPageRows;
  if (probe + 1 == probes && first == 0 && threadIdx.x == 0) {
    const uint32_t all = max(pairing.pages_before + pages, job.first_page) - job.first_page;
    job.lengths[place] = min(all, round_pages) * kPageRows;
  }

  const bool inner_product = job.input.queries.inner_product;
  const float factor = (inner_product ? -1 : -2) * (pairing.largest / INT8_MAX);
  const ScalarShape& shape = job.codes.shape;
  const uint32_t row = threadIdx.x % kPageRows;
  for (uint32_t page = first + threadIdx.x / kPageRows; page < pages; page += stride) {
    const uint32_t in_round = pairing.pages_before + page - job.first_page;  // or it wraps round
    if (in_round >= round_pages) continue;
    prefetch(page + stride);
    const uint32_t entry = head.first + page;
    uint32_t key = kNoKey;
    const uint32_t* const code = job.pages.codes(entry) + row;
    if ((job.pages.findable_rows(entry, head.rows - page * kPageRows) >> row & 1) != 0 &&
        job.input.predicates.admit(query, layout, code)) {
      const float scale = __uint_as_float(__ldcg(code + shape.scale_word() * kPageRows));
      const float square =
          inner_product ? 0 : __uint_as_float(__ldcg(code + shape.length_word() * kPageRows));
      const float product = factor * static_cast<float>(multiply_row<BITS>(code, shape.groups()));
      const float score = fminf(fmaf(scale, product, pairing.base + square), INFINITY);  // not NaN
      key = to_key(fmaxf(score, job.input.lowest_score()));
    }
    const size_t at = size_t{place} * round_pages + in_round;
    job.keys.keys[at * kPageRows + row] = key;
    const uint32_t least = warp_min(key);
    if (lane_id() == 0) job.keys.minima[(at * kPageRows + row) / kGroup] = least;
    if (row == 0) job.entries[at] = entry;
  }
}

class QueryMajorScan final : public CodeScan {
 public:
  QueryMajorScan(Arena& arena, const CodeSearch& search, const ScalarView& codes, size_t budget)
      : job_{.pages = search.lists.pages, .codes = codes},
        dense_(arena, {.queries = search.queries,
                       .rows = search.lists.statistics.most_pages(search.probes) * kPageRows,
                       .keep = search.keep,
                       .group = kGroup,
                       .budget = budget,
                       .query_bytes = sizeof(float) * (codes.shape.components + 1)}),
        useful_parts_(1 + 2 * search.lists.statistics.typical_rows() / kThreads) {
    job_.projected = arena.take<float>(dense_.batch() * codes.shape.components);
    job_.entries = arena.take<uint32_t>(dense_.batch() * dense_.stride() / kPageRows);
    job_.lengths = arena.take<uint32_t>(dense_.batch());
  }

  void run(Workspace& workspace, const ProbedQueries& input, const QuerySet& all,
           const Destination& destination) const override {
    Job job = job_;
    job.input = input;
    const ScalarShape& shape = job.codes.shape;
    const auto kernel = with_bits(shape.bits, [](auto bits) { return &scan_lists<bits>; });
    const auto scan = [&](const QuerySet& set, DenseKeys keys, uint32_t first_row) {
      const uint32_t probes = input.probes.capacity;
      job.set = set;
      job.keys = keys;
      job.first_page = first_row / kPageRows;
      job.parts = std::min(
          tuning::list_parts(int64_t{set.count} * probes, workspace.gpu().multiprocessors()),
          useful_parts_);
      if (first_row == 0) project(workspace, job.codes, input.queries.values, set, job.projected);
      const size_t query_bytes = shape.groups() * ScalarShape::kGroupComponents;
      launch_pdl(kernel, {dim3(probes * job.parts, set.count), kThreads, query_bytes}, workspace,
                 job);
      keys.lengths = job.lengths;
      keys.entries = job.entries;
      return keys;
    };
    dense_.run(workspace, all, scan, NoRescorer{job_.pages}, destination);
  }

 private:
  Job job_;
  DenseSearch dense_;
  int64_t useful_parts_;
};

// For score_grouped_codes(). Each row may be of another list, so the query is not rounded.
struct ScalarScorer {
  Pages pages;
  ScalarView codes;
  Queries queries;
  const float* projected;  // [slot][components]

  __device__ float score(uint32_t slot, uint32_t query, uint32_t position) const {
    const ScalarShape& shape = codes.shape;
    const PageEntry page = pages.entries[position / kPageRows];
    const uint32_t* const code = pages.codes(page) + position % kPageRows;
    const bool inner_product = queries.inner_product;
    const float product = product_with_code(shape, code, [&](int i) {
      const float origin =
          inner_product ? 0 : codes.projected_origins[size_t{page.list} * shape.components + i];
      return projected[size_t{slot} * shape.components + i] - origin;
    });
    const float base = exact_score(queries[query],
                                   FloatVector(codes.origins + size_t{page.list} * shape.dimension),
                                   shape.dimension, inner_product);
    const float scale = __uint_as_float(code[shape.scale_word() * kPageRows]);
    const float square = inner_product ? 0 : __uint_as_float(code[shape.length_word() * kPageRows]);
    const float score = fmaf(scale, (inner_product ? -1 : -2) * product, base + square);
    return fmaxf(fminf(score, INFINITY), inner_product ? -INFINITY : 0);  // not NaN
  }
};

}  // namespace

void project(const Workspace& workspace, const ScalarView& codes, const float* vectors,
             const QuerySet& set, float* out) {
  launch_pdl(project_vectors,
             warp_each(int64_t{ceil_div(set.count, kVectorsOfWarp)} * codes.shape.components),
             workspace, codes, vectors, set, out);
}

void scan_scalar_groups(const Workspace& workspace, const Pages& pages, const ScalarView& codes,
                        const Queries& queries, const Groups& groups, float* scratch) {
  project(workspace, codes, queries.values, groups.queries, scratch);
  scan_grouped_codes(workspace, groups, ScalarScorer{pages, codes, queries, scratch});
}

std::unique_ptr<CodeScan> make_query_major_scan(Arena& arena, const CodeSearch& search,
                                                const ScalarView& codes, size_t budget) {
  return std::make_unique<QueryMajorScan>(arena, search, codes, budget);
}

}  // namespace gpuann::cuda
