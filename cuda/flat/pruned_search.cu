#include "cuda/flat/pruned_search.hpp"

#include <algorithm>
#include <cfloat>
#include <cub/block/block_reduce.cuh>
#include <numbers>
#include <numeric>

#include "cuda/flat/direct_scan.hpp"
#include "cuda/gemm/gemm.cuh"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// ---- The order of the rows

// A run of visits. Visit v goes to row v * stride modulo the rows, with the stride near their
// golden section. So the rows seen so far are always an even sample, however the list is sorted.
class StridedRun {
 public:
  // The first `rows` visits, or all if the list is shorter. It must not be empty.
  StridedRun(const RowRun& all, int rows)
      : all_(all),
        stride_(static_cast<uint32_t>(all.rows / std::numbers::phi)),
        rows_(std::min<int>(rows, all.rows)) {
    while (std::gcd(stride_, all_.rows) != 1) ++stride_;
    ratio_ = static_cast<uint32_t>((uint64_t{stride_} << 32) / all_.rows);
  }

  constexpr int rows() const { return rows_; }
  int end() const { return start_ + rows_; }
  bool is_last() const { return end() == static_cast<int>(all_.rows); }

  // Moves on to the next `rows` visits, or those that are left.
  void advance(int rows) {
    start_ = end();
    rows_ = std::min<int>(rows, all_.rows - start_);
  }

  // `ratio_` gives the quotient, or one less, without a division.
  constexpr uint32_t position(int row) const {
    const uint32_t visit = start_ + row;
    const uint32_t rest =
        visit * stride_ - static_cast<uint32_t>(uint64_t{visit} * ratio_ >> 32) * all_.rows;
    return all_.position(all_.first + (rest < all_.rows ? rest : rest - all_.rows));
  }

 private:
  RowRun all_;
  uint32_t stride_;
  uint32_t ratio_;  // stride_ / all_.rows, in units of 2^-32
  int start_ = 0;
  int rows_;
};

// ---- Rounding
//
// Rounds rows and queries to halves, and bounds what that can do to a score.
//
// With c the centre, a row x becomes X = s (x - c). A query q becomes Y = t (q - c), or t q under
// inner product. The scales s and t are powers of two. Rounding moves X by at most e(X), and l(X)
// bounds its length before and after. Both are measured, so they hold for underflow and saturation
// too. Tensor cores multiply halves exactly, and lose at most a share `a` of the sum of the
// magnitudes in adding up. So by Cauchy-Schwarz their product P obeys
//
//   X . Y  <=  P + e(Y) l(X) + l(Y) e(X) + a l(Y) l(X).
//
// exact_score() loses at most a share `r` of the sum of its terms' magnitudes, and `u` by
// underflow. So a row whose score is at most B has
//
//   L2             t/2s |X|^2 - X . Y  <=  st/2 (1 + r) (B + u) - s/2t |Y|^2
//   inner product             - X . Y  <=  st (B + u + q . c + r sum |q_i c_i|) + r l(Y) l(X)
//
// Together these give the QueryTest. A poor centre or scale only lets more rows pass.

// Where a tile keeps a row's square: the four groups' threads read 64 bytes together.
constexpr int square_of_row(int group, int row) { return row / 4 * 16 + group * 4 + row % 4; }

constexpr int kFrameRows = 64;
constexpr int kFrameThreads = 1024;

// Where a scale puts the largest component: halves then have room for rows 2,000 times larger, and
// keep all digits of components 250,000 times smaller.
constexpr float kScaledMagnitude = 16;

// Underflow takes less than 2^-126 from each of at most 2^14 squares, so less than 2^-56 from a
// scaled vector's length.
constexpr float kLeastError = 0x1p-40F;

// A team of lanes rounds one vector; each lane writes one unit of every slab.
constexpr int kTeamLanes = kLineUnits;
constexpr int kTeamsOfBlock = kGroupRows;
constexpr int kRoundingThreads = kTeamsOfBlock * kTeamLanes;

// `r`. A sum loses at most 2^-24 of its terms' magnitudes for each addition on its longest path
// (Higham, "Accuracy and Stability of Numerical Algorithms", 2002, chapter 4). A lane adds at most
// dimension / 8 terms, and 16 more cover the shuffles and the forming of a term. This is twice
// that.
constexpr float sum_error(int dimension) { return (dimension / kTeamLanes + 16) * 0x1p-23F; }

// `a`: PTX leaves the rounding of a product's sums open. This assumes that tensor cores
// lose at most two units in the last place for each term, as they do if they truncate while
// aligning.
constexpr float product_error(int dimension) { return (dimension + 8) * 0x1p-22F; }

template <class T>
__device__ __forceinline__ T team_sum(T value) {
  return warp_reduce<kTeamLanes>(value, [](T a, T b) { return a + b; });
}

struct Rounded {
  float square;  // at most |X|^2
  float length;  // l(X)
  float error;   // e(X)
};

// By a team: writes component(0 to dimension - 1) as `line` of a tile of LINES vectors. Within a
// slab the components are transposed, which suits the loads and leaves products as they are.
template <int LINES, class Component>
__device__ __forceinline__ Rounded round_vector(Component component, int dimension, int tile,
                                                int line, std::byte* tiles) {
  constexpr int kPairs = kUnitBytes / 4;
  const int slabs = ceil_div(dimension, kSlabDepth);
  const int unit = threadIdx.x % kTeamLanes;
  std::byte* to = tiles + int64_t{tile} * slabs * LINES * kLineBytes + unit_offset(line, unit);
  float square = 0;
  float moved = 0;
  for (int first = unit; first < slabs * kSlabDepth; first += kSlabDepth) {
    float values[2 * kPairs];
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      const int at = first + i * kTeamLanes;
      values[i] = component(min(at, dimension - 1));
      if (at >= dimension) values[i] = 0;
    }
    uint32_t pairs[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float low = values[2 * i];
      const float high = values[2 * i + 1];
      pairs[i] = pack_halves(low, high);
      const float low_move = low - __half2float(__ushort_as_half(pairs[i] & 0xffffU));
      const float high_move = high - __half2float(__ushort_as_half(pairs[i] >> 16));
      square += low * low + high * high;
      moved += low_move * low_move + high_move * high_move;
    }
    *reinterpret_cast<uint4*>(to) = {pairs[0], pairs[1], pairs[2], pairs[3]};
    to += LINES * kLineBytes;
  }
  square = team_sum(square);
  moved = team_sum(moved);

  const float r = sum_error(dimension);
  const float length = sqrtf(square) * (1 + r);
  const float centring = length * FLT_EPSILON;  // x - c was itself rounded
  const float error = (sqrtf(moved) + centring) * (1 + r) + kLeastError;
  return {fmaxf(fminf(square, FLT_MAX) * (1 - r) - kLeastError * kLeastError, 0), length + error,
          error};
}

// One block fits the frame to the first rows that are visited.
template <class Vector>
__global__ void __launch_bounds__(kFrameThreads)
    fit_frame(const Pages pages, const StridedRun sample, const Frame frame) {
  pdl_wait();
  __shared__ const std::byte* rows[kFrameRows];
  if (threadIdx.x < kFrameRows) {
    rows[threadIdx.x] = pages.vector(sample.position(threadIdx.x % sample.rows()));
  }
  __syncthreads();
  float spread = 0;
  for (int i = threadIdx.x; i < pages.layout.vector_dimension; i += blockDim.x) {
    float sum = 0;
    float low = INFINITY;
    float high = -INFINITY;
#pragma unroll 16
    for (const std::byte* row : rows) {
      const float value = Vector(row)[i];
      sum += value, low = fminf(low, value), high = fmaxf(high, value);
    }
    frame.centre[i] = sum / kFrameRows;
    spread = fmaxf(spread, high - low);
  }
  using Reduce = cub::BlockReduce<float, kFrameThreads>;
  __shared__ Reduce::TempStorage reduce_memory;
  spread = Reduce(reduce_memory).Reduce(spread, [](float a, float b) { return fmaxf(a, b); });
  if (threadIdx.x == 0) *frame.scale = scale_to(spread, kScaledMagnitude);
}

// A block takes a group. The last row is repeated to fill its tile.
template <class Vector>
__global__ void __launch_bounds__(kRoundingThreads)
    round_groups(const Pages pages, const StridedRun piece, const Frame frame,
                 const HalfRows rows) {
  pdl_wait();
  const int tile = blockIdx.x / kTileGroups;
  const int group = blockIdx.x % kTileGroups;
  const int row = threadIdx.x / kTeamLanes;
  const int in_piece = min(tile * kTileRows + group * kGroupRows + row, piece.rows() - 1);
  const Vector vector(pages.vector(piece.position(in_piece)));
  const float scale = *frame.scale;
  const auto component = [&](int i) { return (vector[i] - __ldg(frame.centre + i)) * scale; };
  const Rounded rounded = round_vector<kTileRows>(component, pages.layout.vector_dimension, tile,
                                                  line_of_row(group, row), rows.tiles);
  if (threadIdx.x % kTeamLanes == 0) {
    rows.squares[tile * kTileRows + square_of_row(group, row)] = rounded.square;
  }
  using Reduce = cub::BlockReduce<GroupSize, kRoundingThreads>;
  __shared__ Reduce::TempStorage reduce_memory;
  const auto larger = [](GroupSize a, GroupSize b) {
    return GroupSize{fmaxf(a.length, b.length), fmaxf(a.error, b.error)};
  };
  const GroupSize size =
      Reduce(reduce_memory).Reduce(GroupSize{rounded.length, rounded.error}, larger);
  if (threadIdx.x == 0) rows.groups[blockIdx.x] = size;
}

// Queries that are skipped, or only fill a tile, count as zero. The tests' limits are left open, so
// that every row passes.
__global__ void __launch_bounds__(kRoundingThreads)
    round_each_query(const Queries queries, int count, const uint8_t* skipped, const Frame frame,
                     const HalfQueries halves, LimitLine* lines) {
  pdl_wait();
  const int query = thread_item() / kTeamLanes;
  const bool real = query < count && (skipped == nullptr || skipped[query] == 0);
  const auto centred = [&](int i) {
    return real ? queries[query][i] - (queries.inner_product ? 0.0F : frame.centre[i]) : 0.0F;
  };
  const float r = sum_error(queries.dimension);

  float largest = 0;
  double with_centre = 0;
  for (int i = threadIdx.x % kTeamLanes; i < queries.dimension; i += kTeamLanes) {
    largest = fmaxf(largest, fabsf(centred(i)));
    const double term = double{centred(i)} * frame.centre[i];
    with_centre += term + r * fabs(term);
  }
  largest = warp_reduce<kTeamLanes>(largest, [](float a, float b) { return fmaxf(a, b); });
  with_centre = team_sum(with_centre);
  const float scale = scale_to(largest, kScaledMagnitude);
  const Rounded y =
      round_vector<kTileQueries>([&](int i) { return centred(i) * scale; }, queries.dimension,
                                 query / kTileQueries, query % kTileQueries, halves.tiles);
  if (threadIdx.x % kTeamLanes != 0) return;

  const double s = *frame.scale;
  const double t = scale;
  const float share = product_error(queries.dimension) + (queries.inner_product ? r : 0);
  halves.tests[query] = {.weight = queries.inner_product ? 0 : __double2float_rd(t / (2 * s)),
                         .limit = INFINITY,
                         .per_length = __fmaf_ru(share, y.length, y.error),
                         .per_error = y.length};
  const double gain = queries.inner_product ? s * t : s * t / 2 * (1.0 + r);
  const double offset = queries.inner_product ? gain * with_centre : -s / (2 * t) * y.square;
  lines[query] = {gain, offset + gain * FLT_MIN};
}

// Sets each limit from the last of the `keep` sorted candidates. A query that has fewer has been
// skipped or given up, and gets a limit that nothing passes. A score that overflowed bounds
// nothing.
__global__ void limit_each_query(const Destination best, int count, uint32_t keep,
                                 const LimitLine* lines, QueryTest* tests) {
  pdl_wait();
  const int query = thread_item();
  if (query >= count) return;
  float limit = -FLT_MAX;
  if (best.kept.counts[query] == keep) {
    const float bound = from_key(best.kept.of(query)[keep - 1].key);
    const LimitLine line = lines[query];
    limit = isinf(bound) ? INFINITY : __double2float_ru(line.gain * bound + line.offset);
  } else if (best.skipped == nullptr || best.skipped[query] == 0) {
    best.retries[query] = 1;  // it overflowed, or a mask left too few rows to bound it
  }
  tests[query].limit = limit;
}

// ---- Pruning

struct PruneJob {
  HalfQueries queries;
  int query_count;
  HalfRows rows;
  StridedRun piece;
  int slabs;  // of a tile
  Candidates candidates;
};

// What a thread needs to test its two queries against its group of rows.
struct TileTerms {
  QueryTest tests[2];
  GroupSize group;
  float4 squares[kGroupRows / 4];
};

__device__ __forceinline__ TileTerms load_terms(const PruneJob& job, int query, uint32_t group) {
  TileTerms terms;
  terms.tests[0] = job.queries.tests[query];
  terms.tests[1] = job.queries.tests[query + 8];
  terms.group = job.rows.groups[group];
  const float* squares =
      job.rows.squares + group / kTileGroups * kTileRows + square_of_row(group % kTileGroups, 0);
#pragma unroll
  for (int row = 0; row < kGroupRows; row += 4) {
    terms.squares[row / 4] = *reinterpret_cast<const float4*>(squares + square_of_row(0, row));
  }
  return terms;
}

// Bit i is set if row i of the group passes the test of the thread's query `h`. The threshold is
// rounded up, and rounding to nearest keeps order, so no row is lost here.
__device__ __forceinline__ uint64_t passing_rows(const Accumulators& acc, const TileTerms& terms,
                                                 int h) {
  static_assert(kGroupRows == 64, "a bit for each row");
  const QueryTest& test = terms.tests[h];
  const float threshold = __fmaf_ru(test.per_length, terms.group.length,
                                    __fmaf_ru(test.per_error, terms.group.error, test.limit));
  float margins[kGroupRows];
#pragma unroll
  for (int row = 0; row < kGroupRows; row += 4) {
    const float4 squares = terms.squares[row / 4];
    const float* products = acc + 2 * row + 2 * h;
    margins[row] = products[0] - fmaf(test.weight, squares.x, -threshold);
    margins[row + 1] = products[1] - fmaf(test.weight, squares.y, -threshold);
    margins[row + 2] = products[4] - fmaf(test.weight, squares.z, -threshold);
    margins[row + 3] = products[5] - fmaf(test.weight, squares.w, -threshold);
  }
  return ~(uint64_t{sign_bits<32>(margins + 32)} << 32 | sign_bits<32>(margins));
}

// The rows of one group that passed one query's test. Their slots are asked for at once, but used
// only during the next product, which hides the wait for the atomic.
class PassedRows {
 public:
  __device__ void reserve(const PruneJob& job, int query, int group, uint64_t passing) {
    query_ = query;
    first_row_ = group * kGroupRows;
    const int real_rows = query < job.query_count ? max(job.piece.rows() - first_row_, 0) : 0;
    rows_ = real_rows < kGroupRows ? passing & ((uint64_t{1} << real_rows) - 1) : passing;
    if (rows_ != 0) slot_ = atomicAdd(job.candidates.counts + query, __popcll(rows_));
  }

  __device__ void store(const PruneJob& job) {
    for (; rows_ != 0 && slot_ < job.candidates.capacity; rows_ &= rows_ - 1) {
      const int row = first_row_ + __ffsll(rows_) - 1;
      job.candidates.of(query_)[slot_++].position = job.piece.position(row);
    }
  }

 private:
  uint64_t rows_ = 0;
  uint32_t slot_ = 0;
  int query_ = 0;
  int first_row_ = 0;
};

// Appends the positions of the rows that pass to the candidates, in any order and without keys.
__global__ void __launch_bounds__(kGemmThreads, 1)
    prune_tiles(const PruneJob job, const Band band) {
  pdl_wait();
  const int warp = uniform(warp_id());
  Mainloop mainloop(Slabs(band), band.stages, warp);
  Accumulators acc = {};
  PassedRows hits[2];
  for (TileScheduler pair(band); pair.exists(); pair.advance()) {
    mainloop.multiply(acc, false);
    for (PassedRows& earlier : hits) earlier.store(job);
    const int query = pair.my_query(warp);
    const int group = pair.my_group();

    // wgmma hides the loads of the terms; mma.sync has no registers to spare for them until the
    // end.
    TileTerms terms;
    if constexpr (kRunningProducts > 0) terms = load_terms(job, query, group);
    for (int slab = 1; slab < job.slabs; ++slab) mainloop.multiply(acc, true);
    if constexpr (kRunningProducts == 0) terms = load_terms(job, query, group);
    finish_products(acc);
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      hits[h].reserve(job, query + 8 * h, group, passing_rows(acc, terms, h));
    }
  }
  for (PassedRows& last : hits) last.store(job);
}

// ---- The search

// The first piece must hold enough rows to give every query a bound.
int piece_rows_for(const PrunedSearch::Size& size, int slabs) {
  const int64_t fitting = std::min(size.budget, tuning::kPieceBytes) / (slabs * kLineBytes);
  return round_up(std::clamp<int64_t>(fitting, size.keep, size.rows), kTileRows);
}

HalfRows take_rows(Arena& arena, size_t rows, int slabs) {
  return {arena.take<std::byte>(rows * slabs * kLineBytes), arena.take<float>(rows),
          arena.take<GroupSize>(rows / kGroupRows)};
}

HalfQueries take_queries(Arena& arena, size_t queries, int slabs) {
  return {arena.take<std::byte>(queries * slabs * kLineBytes), arena.take<QueryTest>(queries)};
}

}  // namespace

bool PrunedSearch::suits(const Size& size) {
  const int depth = round_up(size.dimension, kSlabDepth);
  const bool first_piece_fits = size_t{size.keep} * depth * 2 <= size.budget;
  return first_piece_fits && size.allowed_share >= tuning::kLeastAllowedShare &&
         tuning::pruning_pays(size.queries, size.rows, depth, size.keep);
}

PrunedSearch::PrunedSearch(Arena& arena, const Size& size)
    : slabs_(ceil_div(size.dimension, kSlabDepth)),
      piece_rows_(piece_rows_for(size, slabs_)),
      first_rows_(
          std::min<double>(tuning::first_piece_rows(size.keep) / size.allowed_share, piece_rows_)),
      frame_{arena.take<float>(size.dimension), arena.take<float>(1)},
      rows_(take_rows(arena, piece_rows_, slabs_)),
      queries_(take_queries(arena, round_up(size.queries, kTileQueries), slabs_)),
      lines_(arena.take<LimitLine>(round_up(size.queries, kTileQueries))),
      candidates_(arena, size.queries, tuning::pruned_candidates(size.keep / size.allowed_share)),
      topk_(arena, size.queries, size.keep) {}

void PrunedSearch::run(Workspace& workspace, const Queries& queries, int count, const Pages& pages,
                       const RowRun& run, const Destination& destination) const {
  const uint32_t keep = topk_.keep();
  const Destination best_so_far{
      .kept = candidates_, .skipped = destination.skipped, .retries = destination.retries};

  workspace.begin(Stage::bound);
  workspace.zero(candidates_.counts, count * sizeof(uint32_t));
  const auto [fit, round] =
      with_vector(pages.layout.vector_type, []<class Vector>(std::type_identity<Vector>) {
        return std::pair{&fit_frame<Vector>, &round_groups<Vector>};
      });
  launch_pdl(fit, {1, kFrameThreads}, workspace, pages, StridedRun(run, kFrameRows), frame_);
  const unsigned query_blocks = round_up(count, kTileQueries) / kTeamsOfBlock;
  launch_pdl(round_each_query, {query_blocks, kRoundingThreads}, workspace, queries, count,
             destination.skipped, frame_, queries_, lines_);

  StridedRun piece(run, first_rows_);
  for (uint32_t scored = 0;; scored = keep) {
    const unsigned groups = ceil_div(piece.rows(), kTileRows) * kTileGroups;
    launch_pdl(round, {groups, kRoundingThreads}, workspace, pages, piece, frame_, rows_);
    workspace.begin(Stage::scan);
    launch_gemm(prune_tiles, workspace, {queries_.tiles, count, rows_.tiles, piece.rows(), slabs_},
                PruneJob{queries_, count, rows_, piece, slabs_, candidates_});
    workspace.begin(Stage::rerank);
    rescore_candidates(workspace, queries, count, pages, candidates_, scored);
    workspace.begin(Stage::select);
    topk_.run(workspace, QuerySet{count}, CandidateSource{candidates_}, NoRescorer{pages},
              piece.is_last() ? destination : best_so_far);
    if (piece.is_last()) return;

    workspace.begin(Stage::bound);
    launch_pdl(limit_each_query, thread_each(count), workspace, best_so_far, count, keep, lines_,
               queries_.tests);
    piece.advance(std::min<int64_t>((tuning::kPieceGrowth - 1) * piece.end(), piece_rows_));
  }
}

}  // namespace gpuann::cuda
