#include "cuda/flat/grouped_scan.hpp"

#include <algorithm>
#include <cfloat>

#include "cuda/device/ptx.cuh"
#include "cuda/device/score.cuh"
#include "cuda/gemm/tiles.hpp"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

// ---- Operands
//
// Rows go to the tensor cores as they are stored, and queries are rounded to the same type. A step
// of the product takes eight words of each, whatever the type. An operand has
//   kOfWord, kHeadBytes    components in a word; bytes before the first, which hold a scale
//   kTruncation            the share of a row's component that tensor cores may drop
//   round(value)           the nearest that the type has; bits(rounded) is its part of a word
//   add_square(sum, word)  adds its components' squares
//   multiply(c, a, b0, b1) as mma()

struct FloatOperand {
  using Sum = float;
  static constexpr int kOfWord = 1;
  static constexpr int kHeadBytes = 0;
  static constexpr float kTruncation = 0x1p-10F;  // tf32 keeps 10 bits of the fraction

  static __device__ float round(float value) {
    return __uint_as_float((__float_as_uint(value) + 0x1000U) & ~0x1fffU);
  }
  static __device__ uint32_t bits(float rounded) { return __float_as_uint(rounded); }
  static __device__ Sum add_square(Sum sum, uint32_t word) {
    return fmaf(__uint_as_float(word), __uint_as_float(word), sum);
  }
  static __device__ void multiply(Sum* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
    mma_tf32(c, a, b0, b1);
  }
};

struct HalfOperand {
  using Sum = float;
  static constexpr int kOfWord = 2;
  static constexpr int kHeadBytes = sizeof(float);
  static constexpr float kTruncation = 0;

  static __device__ float round(float value) { return __half2float(__float2half(value)); }
  static __device__ uint32_t bits(float rounded) { return __half_as_ushort(__float2half(rounded)); }
  static __device__ Sum add_square(Sum sum, uint32_t word) {
    const float low = __half2float(__ushort_as_half(word & 0xffffU));
    const float high = __half2float(__ushort_as_half(word >> 16));
    return fmaf(high, high, fmaf(low, low, sum));
  }
  static __device__ void multiply(Sum* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
    mma(c, a, b0, b1);
  }
};

struct ByteOperand {
  using Sum = int32_t;
  static constexpr int kOfWord = 4;
  static constexpr int kHeadBytes = sizeof(float);
  static constexpr float kTruncation = 0;

  static __device__ float round(float value) { return rintf(value); }
  static __device__ uint32_t bits(float rounded) { return __float2int_rn(rounded) & 0xff; }
  static __device__ Sum add_square(Sum sum, uint32_t word) {
    return __dp4a(static_cast<int32_t>(word), static_cast<int32_t>(word), sum);
  }
  static __device__ void multiply(Sum* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
    mma(c, a, b0, b1);
  }
};

template <class Use>
auto with_operand(VectorType type, Use use) {
  if (type == VectorType::f16) return use(HalfOperand{});
  if (type == VectorType::i8) return use(ByteOperand{});
  return use(FloatOperand{});
}

// ---- The bound
//
// A query q is scaled to Y = q / t, whose largest component is 127, and rounding moves that by e,
// which is measured. Tensor cores lose at most kTruncation of a row x, and a share `a` of the sum
// of the magnitudes in adding up, as pruned_search.cu assumes. By Cauchy-Schwarz their product P
// obeys
//
//   q . x  <=  t (P + (e + (kTruncation + a) (|Y| + e)) |x|).
//
// A sum in floats loses at most a share `r` of its terms' magnitudes. So exact_score() is at least
// - q . x - r |q| |x| under inner product, and |q|^2 + |x|^2 - 2 q . x - 2 r (|q|^2 + |x|^2) under
// L2, where one r more covers the squares as they are summed here. Underflow takes less than
// FLT_MIN from a score or a square. A bound that overflows bounds nothing, and counts as minus
// infinity.

// `r`: twice 2^-24 for each addition on the longest path, on which a lane has a quarter of a row.
constexpr float sum_error(int dimension) { return (dimension / 4 + 16) * 0x1p-23F; }
constexpr float product_error(int dimension) { return (dimension + 8) * 0x1p-22F; }
constexpr float kLeastLength = 0x1p-62F;  // twice the root of FLT_MIN
constexpr float kLeastError = 0x1p-40F;

constexpr float share_of_square(int dimension) { return 1 - 3 * sum_error(dimension); }

using QueryTerms = GroupedScan::QueryTerms;

struct Job {
  Pages pages;
  Queries queries;
  Groups groups;
  int slabs;
  uint32_t* rounded;
  QueryTerms* terms;
};

// A warp for each slot.
template <class Operand>
__global__ void round_queries(const __grid_constant__ Job job) {
  pdl_wait();
  const int64_t slot = warp_item();
  if (slot >= job.groups.queries.count) return;
  const float* const query = job.queries[job.groups.queries[slot]];
  const int dimension = job.queries.dimension;
  float largest = 0x1p-100F;
#pragma unroll 8
  for (int i = lane_id(); i < dimension; i += 32) largest = fmaxf(largest, fabsf(query[i]));
  const float t = warp_max(largest) / INT8_MAX;
  const float to_scaled = 1 / t;

  float square = 0;
  float moved = 0;
  const int words = job.slabs * kLineBytes / sizeof(uint32_t);
#pragma unroll 4
  for (int at = lane_id(); at < words; at += 32) {
    uint32_t word = 0;
#pragma unroll
    for (int part = 0; part < Operand::kOfWord; ++part) {
      const int i = at * Operand::kOfWord + part;
      const float value = i < dimension ? query[i] * to_scaled : 0;
      const float rounded = Operand::round(value);
      word |= Operand::bits(rounded) << part * (32 / Operand::kOfWord);
      square = fmaf(value, value, square);
      moved = fmaf(value - rounded, value - rounded, moved);
    }
    job.rounded[slot * words + at] = word;
  }
  square = warp_sum(square);
  const float error = sqrtf(warp_sum(moved)) + kLeastError;
  if (lane_id() != 0) return;

  const float r = sum_error(dimension);
  const float share = Operand::kTruncation + product_error(dimension) + r;
  const bool inner_product = job.queries.inner_product;
  job.terms[slot] = {
      .base = (inner_product ? 0 : square * t * t * share_of_square(dimension)) - 2 * FLT_MIN,
      .gain = inner_product ? -t : -2 * t,
      .per_length = (error + share * (sqrtf(square) + error)) * (1 + 2 * r)};
}

// ---- The product
//
// A block takes a tile of rows and queries, whose slabs pass through a ring of stages in shared
// memory, as in gemm/tiles.hpp. Its warps stand in four rows and two columns. A tile with few
// queries has smaller stages and so more of them, which keeps the memory busy.

constexpr int kThreads = 256;
constexpr int kRows = GroupedScan::kRowsOfBlock;
constexpr int kWarpRows = kRows / Group::kRun;
constexpr int kRingBytes = 96 << 10;
static_assert(Group::kRun == 32 && kWarpRows * 2 * 32 == kThreads);

// A thread's accumulators are of lines 8 apart. These hold neighbouring rows, for one store.
constexpr int row_of_line(int line) { return line / 32 * 32 + line % 8 * 4 + line / 8 % 4; }

struct Tile {
  const std::byte* const* lines;  // the components of each line's row; null if it has none
  const float* scales;            // [line]
  int rows;                       // from its first to the last of the group
  uint32_t first_slot;
  int slots;
  uint32_t first_key;   // of its first query and row
  uint32_t key_stride;  // between queries
};

// By the block: starts to copy a slab, with zeros past the end of the rows.
template <class Operand, int QUERIES>
__device__ __forceinline__ void fetch_slab(const Job& job, const Tile& tile, int slab,
                                           uint32_t stage) {
  const int row_bytes = job.pages.layout.vector_bytes - Operand::kHeadBytes;
  const auto copy_rows = [&]<int BYTES>(std::integral_constant<int, BYTES>) {
    constexpr int kOfLine = kLineBytes / BYTES;
    const int in_line = threadIdx.x % kOfLine * BYTES;
    const int offset = slab * kLineBytes + in_line;
    const bool exists = offset < row_bytes;
    const int first = threadIdx.x / kOfLine;
    const uint32_t to = stage + unit_offset(first, in_line / kUnitBytes) + in_line % kUnitBytes;
    constexpr int kApart = kThreads / kOfLine;
    constexpr int kAtOnce = 4;
    static_assert(kApart % kLineUnits == 0, "a thread's lines are swizzled alike");
#pragma unroll 1
    for (int line = 0; line < kRows; line += kAtOnce * kApart) {
      const std::byte* rows[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) rows[i] = tile.lines[first + line + i * kApart];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        copy_async_if<BYTES>(rows[i] != nullptr, to + (line + i * kApart) * kLineBytes,
                             rows[i] + (exists ? offset : 0), exists);
      }
    }
  };
  if (Operand::kHeadBytes == 0 && row_bytes % kUnitBytes == 0) {
    copy_rows(std::integral_constant<int, kUnitBytes>{});
  } else {
    copy_rows(std::integral_constant<int, sizeof(uint32_t)>{});
  }

  const int unit = threadIdx.x % kLineUnits;
  const int first = threadIdx.x / kLineUnits;
  const auto* const from = reinterpret_cast<const std::byte*>(job.rounded) + unit * kUnitBytes +
                           (size_t{tile.first_slot + first} * job.slabs + slab) * kLineBytes;
#pragma unroll
  for (int line = 0; line < QUERIES; line += kThreads / kLineUnits) {
    copy_async_if<kUnitBytes>(first + line < tile.slots,
                              stage + unit_offset(first, unit) + (kRows + line) * kLineBytes,
                              from + line * job.slabs * kLineBytes);
  }
}

// A warp has 32 rows and 8 EIGHTS queries. Lines that were not copied hold junk, which reaches only
// accumulators that are not used.
template <class Operand, int EIGHTS>
__device__ __forceinline__ void scan_tile(const Job& job, const Tile& tile) {
  using Sum = typename Operand::Sum;
  constexpr int kQueries = 2 * 8 * EIGHTS;
  constexpr int kStageBytes = (kRows + kQueries) * kLineBytes;
  constexpr int kStages = kRingBytes / kStageBytes;
  const uint32_t ring = shared_address(dynamic_shared());
  const int first_line = warp_id() % kWarpRows * 32;
  const int first_query = warp_id() / kWarpRows * 8 * EIGHTS;
  const bool has_work = first_line < tile.rows && first_query < tile.slots;

  const auto fetch = [&](int slab) {
    if (slab < job.slabs)
      fetch_slab<Operand, kQueries>(job, tile, slab, ring + slab % kStages * kStageBytes);
    commit_copies();
  };
#pragma unroll 1
  for (int slab = 0; slab < kStages - 1; ++slab) fetch(slab);

  Sum products[2][EIGHTS][4] = {};
  Sum squares[4] = {};
#pragma unroll 1
  for (int slab = 0; slab < job.slabs; ++slab) {
    wait_for_commits<kStages - 2>();
    __syncthreads();
    fetch(slab + kStages - 1);
    if (!has_work) continue;
    const uint32_t stage = ring + slab % kStages * kStageBytes;
#pragma unroll
    for (int unit = 0; unit < kLineUnits; unit += 2) {
      const uint32_t row_address =
          stage + unit_offset(first_line + lane_id() % 16, unit + lane_id() / 16);
      const uint32_t query_address =
          stage + unit_offset(kRows + first_query + lane_id() / 16 * 8 + lane_id() % 8,
                              unit + lane_id() / 8 % 2);
      uint32_t rows[2][4];
#pragma unroll
      for (int m = 0; m < 2; ++m) {
        load_matrices(rows[m], row_address + 16 * m * kLineBytes);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          squares[2 * m + i % 2] = Operand::add_square(squares[2 * m + i % 2], rows[m][i]);
      }
#pragma unroll
      for (int n = 0; n < EIGHTS; n += 2) {
        uint32_t queries[4];
        load_matrices(queries, query_address + 8 * n * kLineBytes);
#pragma unroll
        for (int m = 0; m < 2; ++m) {
          Operand::multiply(products[m][n], rows[m], queries[0], queries[1]);
          Operand::multiply(products[m][n + 1], rows[m], queries[2], queries[3]);
        }
      }
    }
  }
  if (!has_work) return;

  float scales[4];
  float lengths[4];
  float row_squares[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Sum square = warp_reduce<4>(squares[i], [](Sum a, Sum b) { return a + b; });
    scales[i] = Operand::kHeadBytes != 0 ? tile.scales[first_line + 8 * i + lane_id() / 4] : 1;
    const float length = sqrtf(static_cast<float>(square)) * fabsf(scales[i]);
    lengths[i] = length + kLeastLength;
    row_squares[i] =
        job.queries.inner_product ? 0 : length * length * share_of_square(job.queries.dimension);
  }
  const int first_row = first_line + lane_id() / 4 * 4;
#pragma unroll
  for (int column = 0; column < 2 * EIGHTS; ++column) {
    const int query = first_query + column / 2 * 8 + lane_id() % 4 * 2 + column % 2;
    const QueryTerms terms = job.terms[tile.first_slot + min(query, tile.slots - 1)];
    uint32_t keys[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto product = static_cast<float>(products[i / 2][column / 2][i % 2 * 2 + column % 2]);
      const float bound = fmaf(terms.gain, fmaf(terms.per_length, lengths[i], product * scales[i]),
                               terms.base + row_squares[i]);
      keys[i] = first_row + i < tile.rows ? to_key(isfinite(bound) ? bound : -INFINITY) : kNoKey;
    }
    uint32_t least = min(min(keys[0], keys[1]), min(keys[2], keys[3]));
#pragma unroll
    for (int distance = 4; distance < 32; distance *= 2)
      least = min(least, __shfl_xor_sync(kAllLanes, least, distance));
    if (query >= tile.slots) continue;
    const uint32_t at = tile.first_key + query * tile.key_stride + first_row;
    *reinterpret_cast<uint4*>(job.groups.keys + at) = {keys[0], keys[1], keys[2], keys[3]};
    if (lane_id() < 4) job.groups.minima[at / Group::kRun] = least;
  }
}

// Blocks with the same rows are neighbours, so all but the first find them in L2.
template <class Operand>
__global__ void __launch_bounds__(kThreads, 2) scan_groups(const __grid_constant__ Job job) {
  __shared__ const std::byte* lines[kRows];
  __shared__ float scales[kRows];
  pdl_wait();
  const Group group = job.groups.of_block();
  const uint32_t query_tiles = ceil_div(group.slots, GroupedScan::kQueriesOfBlock);
  const uint32_t block = blockIdx.x - group.first_block;
  const uint32_t first_row = block / query_tiles * kRows;
  const uint32_t first_query = block % query_tiles * GroupedScan::kQueriesOfBlock;
  if (threadIdx.x < kRows) {
    const uint32_t row = first_row + row_of_line(threadIdx.x);
    const std::byte* const vector =
        row < group.rows ? job.pages.vector(job.groups.positions[group.first_row + row]) : nullptr;
    lines[threadIdx.x] = vector != nullptr ? vector + Operand::kHeadBytes : nullptr;
    if constexpr (Operand::kHeadBytes != 0)
      scales[threadIdx.x] = vector != nullptr ? *reinterpret_cast<const float*>(vector) : 0;
  }
  __syncthreads();

  const uint32_t first_slot = group.first_slot + first_query;
  const Tile tile{
      lines,
      scales,
      static_cast<int>(group.rows - first_row),
      first_slot,
      static_cast<int>(min(group.slots - first_query, GroupedScan::kQueriesOfBlock + 0)),
      group.first_key_of(first_slot) + first_row,
      group.runs() * Group::kRun};
  static_assert(GroupedScan::kQueriesOfBlock == 128);
  if (tile.slots <= 32) return scan_tile<Operand, 2>(job, tile);
  if (tile.slots <= 64) return scan_tile<Operand, 4>(job, tile);
  scan_tile<Operand, 8>(job, tile);
}

int slabs_of(const PageLayout& layout) {
  return with_operand(layout.vector_type, [&]<class Operand>(Operand) {
    return ceil_div(layout.vector_bytes - Operand::kHeadBytes, kLineBytes);
  });
}

}  // namespace

GroupedScan::GroupedScan(Arena& arena, const Pages& pages, size_t most_queries)
    : pages_(pages),
      slabs_(slabs_of(pages.layout)),
      rounded_(arena.take<uint32_t>(most_queries * slabs_ * kLineBytes / sizeof(uint32_t))),
      terms_(arena.take<QueryTerms>(most_queries)) {}

void GroupedScan::run(const Workspace& workspace, const Queries& queries,
                      const Groups& groups) const {
  const Job job{pages_, queries, groups, slabs_, rounded_, terms_};
  const auto [round, scan] = with_operand(pages_.layout.vector_type, []<class Operand>(Operand) {
    return std::pair{&round_queries<Operand>, &scan_groups<Operand>};
  });
  launch_pdl(round, warp_each(groups.queries.count), workspace, job);
  launch_pdl(scan, {groups.blocks, kThreads, kRingBytes}, workspace, job);
}

}  // namespace gpuann::cuda
