// The list-major scan of scalar codes, on the skeleton of scan/list_major.cuh. Shifts and masks
// turn a code into signed bytes, straight in the registers of a page product on integer tensor
// cores. It needs no table, and a query's bytes are the same for every list. With m the centre,
//
//   L2             score = |q - o|^2 + (|r|^2 + 2 s P (o - m).y) - 2 s P (q - m).y
//   inner product  score = -q.o                                  -   s P q.y
//
// The first part is the pair's base, the second the row's term, and the third the product.
//
// A sample can be unlike the rest of its list, when rows came in by topic or a filter follows their
// order. The bound is then loose, and the candidates overflow. Those that were kept give a far
// tighter one, and if that befalls many queries they are gathered again together.
#include <cfloat>

#include "cuda/codec/scalar/scans.cuh"
#include "cuda/scan/list_major.cuh"
#include "cuda/topk/topk.cuh"

namespace gpuann::cuda {
namespace {

struct ScalarTable {
  ScalarShape shape;
  int steps;  // of the page product, two to a chunk
  int groups;
  const uint32_t* bytes;
  const float* factors;
  uint32_t* overflows;       // how many queries have
  uint32_t least_overflows;  // for which this pass is run
};

using ScalarScanJob = ScanJob<ScalarTable>;

// Lane t of each four decodes group t of a chunk. Its field f is pair f % 4 of step f / 4.
//
// The widths that are chosen most have kernels of their own, since the choice among the others, for
// which BITS is 0, doubles the instructions of a page and overflows their cache.
template <int BITS>
class ScalarDecoder {
 public:
  using Job = ScalarScanJob;
  using Accumulator = int32_t;
  static constexpr int kChunkSteps = 2;
  static constexpr int kSlots = BITS != 0 ? 3 : 1;
  static_assert(ScalarView::kChunk == 2 * kChunkSteps * kStepDepth &&
                ScalarView::kChunk == 4 * ScalarShape::kGroupComponents);

  __device__ explicit ScalarDecoder(const Job& job)
      : table_(job.table), half_steps_(in_register(kHalfSteps)) {}

  __device__ int steps() const { return table_.steps; }
  static __device__ int words_read(const Job& job) { return job.pages.layout.tag_at(); }

  __device__ __forceinline__ void fetch_terms(const Job& job, const uint32_t* rows) {
    scales_ = __ldcg(reinterpret_cast<const float2*>(rows + table_.groups * bits() * kPageRows));
    if (!job.inner_product)
      terms_ = __ldcg(reinterpret_cast<const float2*>(rows + job.pages.layout.term_at(0)));
  }

  // An infinite term keeps a row from being found.
  __device__ __forceinline__ ScaledTerms terms(uint32_t findable) const {
    const bool first = (findable & 1) != 0;
    const bool second = (findable & 2) != 0;
    return {{first ? terms_.x : INFINITY, second ? terms_.y : INFINITY},
            {first ? scales_.x : 0, second ? scales_.y : 0}};
  }

  // The queries are zero past the last group, so any code will do there.
  __device__ __forceinline__ void fetch(int slot, const uint32_t* rows, int step) {
    const uint32_t group = 2 * step + threadIdx.x % 4;
    const auto* const from = reinterpret_cast<const uint2*>(rows + group * (bits() * kPageRows));
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (i < bits() && group < table_.groups) words_[slot][i] = __ldcg(from + i * kPageRows / 2);
    }
  }

  __device__ __forceinline__ void fetch(const uint32_t* rows, int step) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) fetch(slot, rows, step + slot * kChunkSteps);
  }

  __device__ __forceinline__ void decode(int slot,
                                         uint32_t (&rows)[kChunkSteps][kStepRegisters]) const {
    const auto unpack = [&](auto width) {
      constexpr ScalarShape kShape{.bits = width};
#pragma unroll
      for (int at = 0; at < 16; ++at) {
        const uint32_t levels = kShape.levels(
            at / 2, [&](int i) { return at % 2 == 0 ? words_[slot][i].x : words_[slot][i].y; });
        rows[at / 8][at % 8] = BITS != 0 ? (levels & ~kHalfSteps) | half_steps_ : levels;
      }
    };
    if constexpr (BITS != 0) {
      unpack(std::integral_constant<int, BITS>{});
    } else {
      with_bits(bits(), unpack);
    }
  }

 private:
  static constexpr int kWords = BITS != 0 ? BITS : 8;
  static constexpr uint32_t kHalfSteps = (0x80U >> BITS) * 0x01010101U;

  __device__ int bits() const { return BITS != 0 ? BITS : table_.shape.bits; }

  const ScalarTable& table_;
  uint32_t half_steps_;  // in a register, so that one instruction both masks and sets them
  uint2 words_[kSlots][kWords] = {};  // of the lane's two rows
  float2 scales_{};                   // likewise
  float2 terms_{};
};

// What one thread tells the team of a column. A warp has every team_warps()-th group of eight.
struct Column {
  __device__ __forceinline__ Column(const ScalarScanJob& job, const Team& team,
                                    const WorkItem& item)
      : number(8 * (team.warp() + lane_id() / 8 * job.shape.team_warps()) + lane_id() % 8) {
    const uint32_t place = item.pair + min(number, static_cast<int>(item.queries) - 1);
    pair = job.work.pairs[place];
    base = job.work.bases[place];
  }

  int number;
  Pair pair;
  float base;
};

// Columns past the item's queries keep whatever bytes were there, and can have no hit. A team
// barrier must follow.
template <Pass PASS>
__device__ __forceinline__ void stage_queries(const ScalarScanJob& job, const Team& team,
                                              const WorkItem& item, const Column& mine,
                                              int columns) {
  const auto [column, pair, base] = mine;
  const int queries = item.queries;
  const int words = job.table.steps * kStepBytes / kGroupPairs / sizeof(uint32_t);  // of a query
  const float factor = job.table.factors[pair.query];
  const float bound = PASS == Pass::gather ? job.bounds[pair.query] : 0;
  const bool is_full =
      PASS == Pass::gather && __ldcg(job.candidates.counts + pair.query) > job.candidates.capacity;
  for (int lane = lane_id() % 8, group = team.warp(); 8 * group < queries;
       lane += 8, group += job.shape.team_warps()) {
    const size_t query = __shfl_sync(kAllLanes, pair.query + 0U, lane);
    const uint32_t* const from = job.table.bytes + query * words + lane_id() / 8 * 4;
    const uint32_t to = shared_address(team.halves() + 8 * group * words + 4 * lane_id());
    for (int step = 0; step < job.table.steps; ++step)
      copy_async(to + step * kStepBytes, from + 16 * step);
  }
  if (column < columns) {
    const int slot = Team::limit_slot(column);
    if constexpr (PASS == Pass::gather) {
      // A sampled minimum is rounded twice, and its limit a few times, each by 2^-24 of the bound,
      // the base, or a term that is some times larger. If too few rows pass, top-k asks for a
      // retry.
      const float inverse = -1 / factor;
      const float limit = (bound - base + 0x1p-18F * (fabsf(bound) + fabsf(base))) * inverse;
      const float offset = fmaf(base, inverse, limit);
      const bool gathers = column < queries && !is_full && isfinite(offset);
      team.limits()[slot] = gathers ? limit : -INFINITY;
      team.factors()[slot] = gathers ? inverse : 1;
      team.offsets()[column] = offset;
      team.units()[column] = -factor;
      if (column < queries && bound > -INFINITY && !isfinite(offset)) job.retries[pair.query] = 1;
    } else {
      team.factors()[slot] = factor;
      team.offsets()[column] = base;
    }
    team.pairs()[column] = pair;
  }
  wait_for_copies();
  fence_async_shared();
}

template <int BITS, Pass PASS>
__global__ void __launch_bounds__(kScanThreads, 1)
    scan_scalar(const __grid_constant__ ScalarScanJob job) {
  if (job.table.least_overflows != 0) {
    pdl_wait();
    if (*job.table.overflows < job.table.least_overflows) return;
  }
  const Team team(job.shape, uniform(warp_id()));
  for_each_item<PASS, false>(job, team, [&](const WorkItem& item, int columns, auto prepare) {
    const Column mine(job, team, item);
    ItemScanner<ScalarDecoder<BITS>> scanner(job, team, item);
    prepare([&] { stage_queries<PASS>(job, team, item, mine, columns); });
    with_epilogue<PASS, true>(job, team, item, columns, [&](auto width, auto epilogue) {
      scanner.template run_slotted<decltype(width)::value>(
          ScalingEpilogue<PASS, decltype(epilogue)>(team, epilogue));
    });
  });
}

template <Pass PASS>
auto kernel_for(int bits) {
  return bits == 4 ? scan_scalar<4, PASS> : bits == 2 ? scan_scalar<2, PASS> : scan_scalar<0, PASS>;
}

// A block for each query. With too few minima it guesses at a bound that most rows are under, which
// is safe: top-k asks for a retry unless `keep` are.
__global__ void find_bounds(const __grid_constant__ ScalarScanJob job, const Candidates probes,
                            const float* bases, uint32_t keep, float* bounds) {
  pdl_wait();
  const uint32_t query = blockIdx.x;
  const uint32_t count = probes.counts[query];
  const Bound<uint32_t> kth = bound_minima(job, query, count, keep);
  if (thread_item() == 0) *job.table.overflows = 0;
  if (threadIdx.x != 0 || count == 0) return;
  const float* const mine = bases + size_t{query} * probes.capacity;
  const float guess = mine[count - 1] + fabsf(mine[count - 1]) + fabsf(mine[0]);
  const float bound = kth.count >= keep ? from_key(kth.key) : guess;
  bounds[query] = fminf(job.inner_product ? bound : fmaxf(bound, 0), FLT_MAX);
  if (!(fabsf(bound) < 0x1p120F)) job.retries[query] = 1;  // its limits may overflow
}

constexpr int kTighteningThreads = 256;

// A block for each 32 queries. One that overflowed loses its candidates, so that top-k asks for a
// retry unless it is gathered again. The others get a bound that no row is under.
__global__ void tighten_bounds(const __grid_constant__ ScalarScanJob job, uint32_t count,
                               uint32_t keep, float* bounds) {
  pdl_wait();
  const Candidates& candidates = job.candidates;
  const uint32_t first = 32 * blockIdx.x;
  const uint32_t mine = first + lane_id();
  const bool overflowed = mine < count && candidates.counts[mine] > candidates.capacity;
  if (warp_id() == 0 && mine < count && !overflowed) bounds[mine] = -INFINITY;
  if (thread_item() == 0) job.work.counters->tickets[static_cast<int>(Pass::gather)] = 0;
  __syncthreads();
  for (unsigned lanes = __ballot_sync(kAllLanes, overflowed); lanes != 0; lanes &= lanes - 1) {
    const uint32_t query = first + __ffs(lanes) - 1;
    const auto each_key = [&](auto visit) {
      for (uint32_t i = threadIdx.x; i < candidates.capacity; i += blockDim.x)
        visit(candidates.of(query)[i].key);
    };
    const uint32_t key = block_bound<uint32_t>(each_key, keep, keep + keep / 16).key;
    if (threadIdx.x == 0) {
      bounds[query] = from_key(key);
      candidates.counts[query] = 0;
      atomicAdd(job.table.overflows, 1U);
    }
  }
}

class ListMajorScan final : public CodeScan {
 public:
  ListMajorScan(Arena& arena, const CodeSearch& search, const ScalarView& codes)
      : codes_(codes),
        pages_(search.lists.pages),
        plan_(search, codes.decoder_shape()),
        items_(arena, search, plan_.limits, true),
        queries_(arena, search, codes),
        minima_(arena.take<float>(search.queries * plan_.minima())),
        bounds_(arena.take<float>(search.queries)),
        tight_bounds_(arena.take<float>(search.queries)),
        overflows_(arena.take<uint32_t>(1)),
        candidates_(arena, search.queries, plan_.candidates),
        topk_(arena, search.queries, search.keep) {}

  void run(Workspace& workspace, const ProbedQueries& input, const QuerySet& set,
           const Destination& destination) const override {
    ScalarScanJob job{
        .shape = plan_.sample,
        .table = {codes_.shape, plan_.sample.depth / kStepDepth, codes_.shape.groups(),
                  queries_.bytes, queries_.factors, overflows_, 0},
        .pages = pages_,
        .work = items_.view(),
        .inner_product = input.queries.inner_product,
        .minima = minima_,
        .sampled_lists = plan_.limits.sampled_lists,
        .parts = plan_.limits.parts,
        .bounds = bounds_,
        .candidates = candidates_,
        .retries = destination.retries};
    const auto launch_pass = [&](auto kernel) {
      const auto blocks = static_cast<unsigned>(workspace.gpu().multiprocessors());
      launch_pdl(kernel, {blocks, kScanThreads, job.shape.shared_bytes()}, workspace, job);
    };

    workspace.begin(Stage::bound);
    queries_.make(workspace, codes_, input, set.count, destination.retries, candidates_.counts);
    items_.make(workspace, input, set.count, queries_.bases);
    launch_pass(kernel_for<Pass::sample>(codes_.shape.bits));
    launch_pdl(find_bounds, plan_.bounding_grid(set.count), workspace, job, input.probes,
               queries_.bases, topk_.keep(), bounds_);

    workspace.begin(Stage::scan);
    job.shape = plan_.gather;
    launch_pass(kernel_for<Pass::gather>(codes_.shape.bits));
    launch_pdl(tighten_bounds, {ceil_div(set.count + 0U, 32U), kTighteningThreads}, workspace, job,
               set.count, topk_.keep(), tight_bounds_);
    job.bounds = tight_bounds_;
    job.table.least_overflows = 1 + set.count / tuning::kRetriesInAPass;
    launch_pass(kernel_for<Pass::gather>(codes_.shape.bits));

    workspace.begin(Stage::select);
    topk_.run(workspace, set, CandidateSource{candidates_, bounds_}, NoRescorer{pages_},
              destination);
  }

 private:
  ScalarView codes_;
  Pages pages_;
  ScanPlan plan_;
  WorkItems items_;
  ByteQueries queries_;
  float* minima_;
  float* bounds_;
  float* tight_bounds_;
  uint32_t* overflows_;
  Candidates candidates_;
  TopK topk_;
};

}  // namespace

std::unique_ptr<CodeScan> make_list_major_scan(Arena& arena, const CodeSearch& search,
                                               const ScalarView& codes) {
  return std::make_unique<ListMajorScan>(arena, search, codes);
}

}  // namespace gpuann::cuda
