// The list-major scan of PQ codes (see scan/plan.hpp), but for its main kernels: the decode table,
// the queries' scales and margins, the bounds, and the order of the launches.
#include <algorithm>
#include <cmath>
#include <vector>

#include "cuda/codec/pq/rescorer.cuh"
#include "cuda/codec/pq/scans.hpp"
#include "cuda/gemm/page_gemm.cuh"
#include "cuda/gemm/tiles.hpp"
#include "cuda/scan/list_major.cuh"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// ---- The decode table

__global__ void write_entries(const DecodeView table, const CodebookView codebook,
                              __half* entries) {
  const int at = thread_item();
  if (at >= table.entry_halves()) return;
  const int code = at / table.chunk_depth() % table.codes();
  int padded =
      at / table.chunk_depth() / table.codes() * table.chunk_depth() + at % table.chunk_depth();
  if (padded >= table.depth) padded -= kStepDepth;
  const int component = table.component(padded);
  const int m = padded / table.column_width / table.columns_each;
  const bool real = component >= 0 && code < codebook.count;
  entries[at] = __float2half(
      real ? -table.scale * codebook.word(m, code)[component - table.shape.start(m)] : 0);
}

__global__ void write_origins(const DecodeView table, const PqView pq, int lists, float* origins) {
  const int64_t list = thread_item() / table.depth;
  if (list >= lists) return;
  const int component = table.component(thread_item() % table.depth);
  origins[thread_item()] = component >= 0 ? table.scale * pq.origin(list)[component] : 0;
}

// ---- The search

// A warp takes each query into the padded space. Under L2 it must share the origins' scale; for
// inner product each has its own.
__global__ void pad_queries(const DecodeView table, const ProbedQueries input, const PqView pq,
                            int count, float* padded, float* units, Tolerance* tolerances,
                            uint32_t* found) {
  pdl_wait();
  const int64_t query = warp_item();
  if (query >= count) return;
  const Queries& queries = input.queries;
  const float* const vector = queries[query];
  float scale = table.scale;
  float unit = 2 / (scale * scale);
  Tolerance tolerance{};
  if (queries.inner_product) {
    const float length = sqrtf(-exact_score(vector, FloatVector(vector), queries.dimension, true));
    scale = scale_to(length, 32);
    unit = 1 / scale / table.scale;
    // The product is q.r, half of what half_rounding() is for. The second term is for components of
    // codewords that fp16 holds as subnormals, each off by up to 2^-25 / scale. With random signs
    // they add up to about |q| times that, and 8 times as much is allowed.
    tolerance.floor = length * (table.rounding / 2 * pq.longest + 0x1p-22F / table.scale);
  } else if (input.probes.counts[query] != 0) {
    const FloatVector origin(pq.origin(input.list(query, 0)));
    tolerance.nearest = sqrtf(exact_score(vector, origin, queries.dimension, false));
    // Likewise for the product 2 b.r, with one scaled unit added to |b| for its own subnormals.
    tolerance.floor = 0x1p-21F / table.scale * (tolerance.nearest + 1 / table.scale);
  }
  const bool same_space = table.depth == queries.dimension;
#pragma unroll 4
  for (int i = lane_id(); i < table.depth; i += 32) {
    const int component = same_space ? i : table.component(i);
    padded[query * table.depth + i] = component >= 0 ? scale * __ldg(vector + component) : 0;
  }
  if (lane_id() == 0) units[query] = unit, tolerances[query] = tolerance, found[query] = 0;
}

// A block for each query. With fewer than `keep` minima there is no bound.
__global__ void find_bounds(const __grid_constant__ PqScanJob job, const uint32_t* probe_counts,
                            uint32_t keep, float rounding, Tolerance* tolerances, float* bounds) {
  pdl_wait();
  const uint32_t query = blockIdx.x;
  const Bound<uint32_t> kth = bound_minima(job, query, probe_counts[query], keep);
  if (threadIdx.x != 0) return;
  const float longest = job.longest / job.table.scale;
  if (kth.count < keep) {
    bounds[query] = INFINITY;
    // The accumulators then start from `reach` (see limit_of()), which as a score is
    // longest (longest + 2 |b|). The margin grows by an allowance of 16 roundings of that.
    tolerances[query].floor +=
        0x1p-20F * longest * (job.inner_product ? 0 : longest + 2 * tolerances[query].nearest);
    return;
  }
  // Rows within the margin above the k-th minimum may truly be better, so they must pass too.
  const float bound = from_key(kth.key);
  const float unit = job.units[query];
  bounds[query] = bound + margin_of(tolerances[query], rounding, longest, bound * unit) / unit;
}

StagedPairs take_staged_pairs(Arena& arena, const CodeSearch& search, const DecodeView& table) {
  if (!table.streamed) return {};
  const size_t groups = WorkItems::most_groups(search);
  return {arena.take<std::byte>(groups * table.chunks() * StagedPairs::kGroupBytes),
          arena.take<PairTerms>(groups * kGroupPairs), static_cast<uint32_t>(groups)};
}

class ListMajorScan final : public CodeScan {
 public:
  ListMajorScan(Arena& arena, const CodeSearch& search, const PqView& pq, const DecodeView& table)
      : table_(table),
        pq_(pq),
        pages_(search.lists.pages),
        plan_(search, table.decoder_shape()),
        items_(arena, search, plan_.limits),
        staged_(take_staged_pairs(arena, search, table)),
        queries_(arena.take<float>(search.queries * table_.depth)),
        units_(arena.take<float>(search.queries)),
        tolerances_(arena.take<Tolerance>(search.queries)),
        minima_(arena.take<float>(search.queries * plan_.minima())),
        bounds_(arena.take<float>(search.queries)),
        candidates_(arena, search.queries, plan_.candidates),
        topk_(arena, search.queries, search.keep) {}

  void run(Workspace& workspace, const ProbedQueries& input, const QuerySet& set,
           const Destination& destination) const override {
    const float rounding = input.queries.inner_product ? 0 : table_.rounding;
    PqScanJob job{.shape = plan_.sample,
                  .table = table_,
                  .pages = pages_,
                  .work = items_.view(),
                  .staged = staged_,
                  .inner_product = input.queries.inner_product,
                  .longest = pq_.longest * table_.scale,
                  .queries = queries_,
                  .units = units_,
                  .minima = minima_,
                  .sampled_lists = plan_.limits.sampled_lists,
                  .parts = plan_.limits.parts,
                  .bounds = bounds_,
                  .candidates = candidates_,
                  .retries = destination.retries};

    workspace.begin(Stage::bound);
    launch_pdl(pad_queries, warp_each(set.count), workspace, table_, input, pq_, set.count,
               queries_, units_, tolerances_, candidates_.counts);
    items_.make(workspace, input, set.count);
    if (table_.streamed) stage_pairs(workspace, job);
    launch_scan(workspace, job);
    launch_pdl(find_bounds, plan_.bounding_grid(set.count), workspace, job, input.probes.counts,
               topk_.keep(), rounding, tolerances_, bounds_);

    workspace.begin(Stage::scan);
    job.shape = plan_.gather;
    launch_scan(workspace, job);

    workspace.begin(Stage::select);
    topk_.run(workspace, set, CandidateSource{candidates_, bounds_},
              PqRescorer{pages_, pq_, input.queries, tolerances_, rounding}, destination);
  }

 private:
  DecodeView table_;
  PqView pq_;
  Pages pages_;
  ScanPlan plan_;
  WorkItems items_;
  StagedPairs staged_;
  float* queries_;
  float* units_;
  Tolerance* tolerances_;
  float* minima_;
  float* bounds_;
  Candidates candidates_;
  TopK topk_;
};

}  // namespace

std::optional<DecodeTable> DecodeTable::make(const Workspace& workspace,
                                             const ProductQuantizer& quantizer, int lists,
                                             const PqView& pq) {
  const PqShape& shape = quantizer.shape;
  const int width = shape.width();
  DecodeView view{.shape = shape, .column_width = width <= 2 ? 2 : width <= 4 ? 4 : 8};
  view.columns_each = ceil_div(width, view.column_width);
  view.column_reciprocal = ceil_div(1U << 31, view.columns_each + 0U);
  view.depth = round_up(shape.subquantizers * view.columns_each * view.column_width, kStepDepth);

  view.streamed = !ScanShape::can_hold(view.decoder_shape(), workspace.gpu().shared_bytes());
  if (view.streamed) view.depth = round_up(view.depth, kStreamedDepth);
  view.steps = view.depth / kStepDepth;
  view.plain = shape.bits == 8 && view.columns_each == 1;

  std::vector<double> energies(static_cast<size_t>(shape.subquantizers) * width);
  float largest = 0;
  const float* value = quantizer.codebook.data();
  for (int m = 0; m < shape.subquantizers; ++m) {
    for (int code = 0; code < shape.codewords(); ++code) {
      for (int i = 0; i < width; ++i, ++value) {
        energies[m * width + i] += double{*value} * *value;
        largest = std::max(largest, std::abs(*value));
      }
    }
  }
  // The square of the scale must be a float, with room to spare.
  if (largest < 0x1p-36F || largest > 0x1p44F) return std::nullopt;
  // Codewords reach 8 to 16, which leaves room for queries thousands of times larger.
  view.scale = std::exp2(std::floor(std::log2(16 / largest)));
  view.rounding = half_rounding(energies);

  Allocation entries(workspace.gpu().heap(), view.entry_bytes());
  Allocation origins(workspace.gpu().heap(), sizeof(float) * lists * view.depth);
  view.entries = entries.data();
  view.origins = origins.data<float>();
  launch(write_entries, thread_each(view.entry_halves()), workspace, view, pq.codebook,
         entries.data<__half>());
  launch(write_origins, thread_each(int64_t{lists} * view.depth), workspace, view, pq, lists,
         origins.data<float>());
  return DecodeTable{view, std::move(entries), std::move(origins)};
}

std::unique_ptr<CodeScan> make_list_major_scan(Arena& arena, const CodeSearch& search,
                                               const PqView& pq, const DecodeView& table) {
  return std::make_unique<ListMajorScan>(arena, search, pq, table);
}

}  // namespace gpuann::cuda
