// Query-major scans by asymmetric distance computation (ADC): a lookup table (LUT) holds the
// query's score against every codeword, and a row's score is the sum of one fp32 entry for each
// sub-code (Jegou, Douze and Schmid, "Product quantization for nearest neighbor search", 2011).
// With q the query, o the origin of a list, c the centre and r a decoded residual:
//
//   L2, per query  |q - o|^2 + term - 2 (q - c).r    with the row's precomputed term
//   L2, per list   |(q - o) - r|^2                   one table for each query and list
//   inner product  -q.o - q.r                        either
//
// The first expansion is that of Johnson, Douze and Jegou, "Billion-scale similarity search with
// GPUs", 2017, with the part that does not depend on the query kept by row, and not by list. It can
// lose digits to cancellation, so it may ask for a retry. The others never do.
#include <algorithm>
#include <cub/block/block_scan.cuh>
#include <type_traits>

#include "cuda/codec/pq/rescorer.cuh"
#include "cuda/codec/pq/scans.hpp"
#include "cuda/device/warp.cuh"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// ---- Scoring rows from a table in shared memory

constexpr size_t kMostTableBytes = size_t{96} << 10;  // two blocks fit on Hopper, one on any card

// So many sub-codes fill whole words at any number of bits. A table too large for shared memory is
// used in slices of a multiple of it.
constexpr int kSubCodesAtOnce = 32;

// One page of the lists that a query probes.
struct Tile {
  const uint32_t* codes;
  uint64_t rows;  // a bit for each that may be found
  float base;     // the part of the score that they share
};

struct Slice {
  int first;  // sub-quantizer
  int count;
  bool last;
};

// Each layout of a table has sum(), by which a warp adds up `count` sub-codes of the 32 rows from
// `codes`, and a lane gets the sum of row(). Tables have zeros up to a multiple of kRowsAtOnce.

// [sub-quantizer][codeword]. A lane takes a row, and lanes collide in the banks at random.
template <int BITS>
struct PlainLut {
  static constexpr int kBits = BITS;
  static constexpr int kRowsAtOnce = 4;

  static __device__ int row() { return lane_id(); }

  static __device__ __forceinline__ float sum(const uint32_t* codes, const float* table,
                                              int count) {
    float sums[2] = {};
    for (codes += row(); count > 0; count -= kSubCodesAtOnce) {
      uint32_t words[BITS + 1] = {};
#pragma unroll
      for (int w = 0; w < BITS; ++w) {
        if (32 * w < count * BITS) words[w] = __ldcg(codes + w * kPageRows);
      }
#pragma unroll
      for (int m = 0; m < kSubCodesAtOnce; ++m) {
        if (m % kRowsAtOnce == 0 && m >= count) break;
        const int w = m * BITS / 32;
        const uint32_t bits = __funnelshift_r(words[w], words[w + 1], m * BITS % 32);
        sums[m % 2] += table[(m << BITS) + (bits & ((1U << BITS) - 1))];
      }
      codes += BITS * kPageRows;
      table += kSubCodesAtOnce << BITS;
    }
    return sums[0] + sums[1];
  }
};

// [sub-quantizer / 32][codeword][sub-quantizer % 32], for 8 bits. Lane (w, r) = (lane / 4, lane %
// 4) takes word w of eight rows, and reads byte j ^ r as its j-th, so each lane has a bank to
// itself.
struct BankedLut {
  static constexpr int kBits = 8;
  static constexpr int kRowsAtOnce = kSubCodesAtOnce;
  static constexpr int kRunBytes = sizeof(float) * kSubCodesAtOnce << kBits;
  static constexpr int kMostRuns = kMostTableBytes / kRunBytes;

  static __device__ int row() {
    return lane_id() / 16 * 16 + lane_id() % 4 * 4 + lane_id() / 4 % 4;
  }

  static __device__ __forceinline__ float sum(const uint32_t* codes, const float* table,
                                              int count) {
    const int w = lane_id() / 4;
    const int r = lane_id() % 4;
    const uint4* const fours = reinterpret_cast<const uint4*>(codes + w * kPageRows) + r;
    uint4 loaded[kMostRuns][2] = {};
#pragma unroll
    for (int run = 0; run < kMostRuns; ++run) {
      if (run * kSubCodesAtOnce + 4 * w >= count) continue;
      loaded[run][0] = __ldcg(fours + run * 2 * kPageRows);
      loaded[run][1] = __ldcg(fours + run * 2 * kPageRows + 4);
    }
    float sums[8] = {};
#pragma unroll
    for (int run = 0; run < kMostRuns; ++run) {
      if (run * kSubCodesAtOnce >= count) break;
      const auto [low, high] = loaded[run];
      const uint32_t words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto entry = [&](int j) {
          const auto* bank = reinterpret_cast<const std::byte*>(table + (lane_id() ^ j));
          return *reinterpret_cast<const float*>(
              bank + __byte_perm(words[i], 0, 0x4440 + (j ^ r)) * 128 + run * kRunBytes);
        };
        // Added in pairs, the order of the bytes cannot change the rounding, and equal codes tie.
        sums[i] += (entry(0) + entry(1)) + (entry(2) + entry(3));
      }
    }
    return warp_sum_each<4>(sums);
  }
};

// One query's share of the scan.
struct TileScorer {
  const Tile* tiles;
  uint32_t* keys;
  uint32_t* minima;
  int terms_at;  // in a page; 0 to leave the terms out
  float lowest_score;

  // By one warp: scores group number `group` of 32 rows. Between slices, the sums wait in `keys`.
  template <class Table>
  __device__ __forceinline__ void score(uint32_t group, const float* table,
                                        const Slice& slice) const {
    const Tile tile = tiles[group / 2];
    const uint32_t row = group % 2 * 32 + Table::row();
    uint32_t& slot = keys[group * 32 + Table::row()];
    const float term =
        slice.last && terms_at != 0 ? __uint_as_float(__ldcg(tile.codes + terms_at + row)) : 0;
    float sum = slice.first > 0 ? __uint_as_float(slot) : 0;
    sum += Table::sum(tile.codes + slice.first / 32 * Table::kBits * kPageRows + group % 2 * 32,
                      table, slice.count);
    if (!slice.last) {
      slot = __float_as_uint(sum);
      return;
    }
    const uint32_t key =
        (tile.rows >> row & 1) != 0 ? to_key(fmaxf(sum + term + tile.base, lowest_score)) : kNoKey;
    slot = key;
    const uint32_t least = warp_min(key);
    if (lane_id() == 0) minima[group] = least;
  }
};

// ---- Building the tables, and scanning

constexpr int kPlanThreads = 1024;
constexpr int kScanThreads = 512;
constexpr int kTablesAtOnce = 4;
constexpr uint32_t kGroup = 32;
static_assert(kPageRows == 2 * kGroup, "a warp scores half a page");
static_assert(kMostTableBytes >= sizeof(float) * kSubCodesAtOnce * kMostCodewords);

// Arrays are indexed by a query's place in the set.
struct Job {
  Pages pages;
  PqView pq;
  ProbedQueries input;
  QuerySet set;
  DenseKeys keys;
  uint32_t first_tile;  // of each query's, in this round
  bool banked;          // the table is a BankedLut
  int slice;            // sub-quantizers of the table in shared memory at a time

  uint32_t* offsets;  // [place][probes + 1]: the tiles before each list
  Tile* tiles;        // [place][keys.stride / kPageRows]
  uint32_t* entries;  // likewise
  uint32_t* lengths;
  float* tables;  // [place][table_floats()], or null if each list has its own

  // By query, for scans that use the terms.
  Tolerance* tolerances;
  uint8_t* retries;

  constexpr bool uses_terms() const { return tables != nullptr && !input.queries.inner_product; }
  constexpr int table_rows() const {
    return round_up(pq.codebook.shape.subquantizers,
                    banked ? BankedLut::kRowsAtOnce : PlainLut<8>::kRowsAtOnce);
  }
  constexpr int table_floats() const { return table_rows() * pq.codebook.count; }

  constexpr int squares() const {
    return ceil_div(table_rows(), 32) * ceil_div(pq.codebook.count, 32);
  }

  __device__ uint32_t* offsets_of(uint32_t place) const {
    return offsets + size_t{place} * (input.probes.capacity + 1);
  }
  __device__ size_t tiles_before(uint32_t place) const {
    return size_t{place} * (keys.stride / kPageRows);
  }

  // The number in this round of a query's tile, or of the nearest that the round has.
  __device__ uint32_t in_round(uint32_t tile) const {
    return min(max(tile, first_tile) - first_tile, keys.stride / kPageRows);
  }

  __device__ Slice slice_from(int first) const {
    const int left = pq.codebook.shape.subquantizers - first;
    return {first, min(slice, left), left <= slice};
  }

  __device__ TileScorer scorer(uint32_t place) const {
    const size_t start = size_t{place} * keys.stride;

    return {tiles + tiles_before(place), keys.keys + start, keys.minima + start / kGroup,
            uses_terms() ? pages.layout.term_at(kPrecomputed) : 0, input.lowest_score()};
  }
};

// By one warp: how far cancellation against the precomputed terms may move a query's scores. The
// table's sum is at most 2 |q - c| |r|, and for a list near the query the term is about
// 2 (|q - c| + |r|) |r| at most. One rounding of that, 2^-24, in each of two scores gives the
// margin. It is an estimate: there are more roundings, but |r| is taken as the longest possible.
__device__ void estimate_tolerance(const Job& job, uint32_t query) {
  const Queries& queries = job.input.queries;
  const float offset =
      sqrtf(exact_score(queries[query], FloatVector(job.pq.centre), queries.dimension, false));
  const float reach = offset + job.pq.longest;
  if (lane_id() != 0) return;
  job.tolerances[query] = {0x1p-22F * reach * job.pq.longest, 0};
  if (!(reach < 0x1p60F)) job.retries[query] = 1;  // its products may overflow
}

// By a block: lays the pages of a query's lists end to end.
__device__ void list_tiles(const Job& job, uint32_t place) {
  using Scan = cub::BlockScan<uint32_t, kPlanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan_memory;
  const uint32_t query = job.set[place];
  const uint32_t probes = job.input.probes.counts[query];
  uint32_t* const offsets = job.offsets_of(place);

  if (job.uses_terms() && warp_id() == warp_count() - 1) estimate_tolerance(job, query);

  uint32_t total = 0;
  for (uint32_t start = 0; start < probes; start += kPlanThreads) {
    const uint32_t probe = start + threadIdx.x;
    const uint32_t rows = probe < probes ? job.pages.heads[job.input.list(query, probe)].rows : 0;
    uint32_t before = 0;
    uint32_t sum = 0;
    Scan(scan_memory).ExclusiveSum(ceil_div(rows, kPageRows), before, sum);
    if (probe < probes) offsets[probe] = total + before;
    total += sum;
    __syncthreads();
  }
  if (threadIdx.x == 0)
    offsets[probes] = total, job.lengths[place] = job.in_round(total) * kPageRows;

  const Queries& queries = job.input.queries;
  for (uint32_t probe = warp_id(); probe < probes; probe += warp_count()) {
    const uint32_t list = job.input.list(query, probe);
    const ListHead head = job.pages.heads[list];
    const float base = job.tables == nullptr && !queries.inner_product
                           ? 0
                           : exact_score(queries[query], FloatVector(job.pq.origin(list)),
                                         queries.dimension, queries.inner_product);
    const uint32_t offset = offsets[probe];
    const uint32_t end = job.in_round(offset + ceil_div(head.rows, kPageRows));
    for (uint32_t tile = job.in_round(offset) + lane_id(); tile < end; tile += 32) {
      const uint32_t page = job.first_tile + tile - offset;
      const size_t at = job.tiles_before(place) + tile;
      job.entries[at] = head.first + page;

      job.tiles[at] = {job.pages.codes(head.first + page),
                       job.pages.findable_rows(head.first + page, head.rows - page * kPageRows),
                       base};
    }
  }
}

// A block makes one square, of 32 sub-quantizers by 32 codewords, of the tables of a few queries. A
// warp computes a row of it, and for a banked table writes a column.
__device__ void build_query_tables(const Job& job, int block) {
  static_assert(kPlanThreads == 32 * 32);
  __shared__ float square[kTablesAtOnce][32][32 + 1];
  const CodebookView& codebook = job.pq.codebook;
  const Queries& queries = job.input.queries;
  const int first_m = block % job.squares() / ceil_div(codebook.count, 32) * 32;
  const int first_code = block % ceil_div(codebook.count, 32) * 32;
  const int first = block / job.squares() * kTablesAtOnce;
  const int m = first_m + warp_id();
  const int code = first_code + lane_id();
  const int start = codebook.shape.start(m);
  const int width = m < codebook.shape.subquantizers && code < codebook.count
                        ? codebook.shape.start(m + 1) - start
                        : 0;
  const float* vectors[kTablesAtOnce];
#pragma unroll
  for (int q = 0; q < kTablesAtOnce; ++q)
    vectors[q] = queries[job.set[min(first + q, job.set.count - 1)]] + start;

  float sums[kTablesAtOnce] = {};
#pragma unroll 4
  for (int j = 0; j < width; ++j) {
    const float word = codebook.column(m, j)[code];
    const float centre = queries.inner_product ? 0 : job.pq.centre[start + j];
#pragma unroll
    for (int q = 0; q < kTablesAtOnce; ++q) sums[q] = fmaf(centre - vectors[q][j], word, sums[q]);
  }
#pragma unroll
  for (int q = 0; q < kTablesAtOnce; ++q)
    square[q][warp_id()][lane_id()] = queries.inner_product ? sums[q] : 2 * sums[q];
  __syncthreads();

  for (int q = 0; q < min(kTablesAtOnce, job.set.count - first); ++q) {
    float* const table = job.tables + static_cast<size_t>(first + q) * job.table_floats();
    if (job.banked) {
      table[first_m * codebook.count + (first_code + warp_id()) * 32 + lane_id()] =
          square[q][lane_id()][warp_id()];
    } else if (m < job.table_rows() && code < codebook.count) {
      table[m * codebook.count + code] = square[q][warp_id()][lane_id()];
    }
  }
}

// The two do not depend on each other, and share a launch.
__global__ void __launch_bounds__(kPlanThreads, 1) plan_scan(const __grid_constant__ Job job) {
  pdl_wait();
  if (blockIdx.x < job.set.count) return list_tiles(job, blockIdx.x);
  build_query_tables(job, blockIdx.x - job.set.count);
}

// Warp (tile, place) takes from its tile the rows that fail the query's predicate.
__global__ void test_tiles(const __grid_constant__ Job job) {
  pdl_wait();
  const uint32_t place = blockIdx.y;
  const uint32_t query = job.set[place];
  for (uint32_t at = warp_item(); at < job.lengths[place] / kPageRows;
       at += gridDim.x * warp_count()) {
    Tile& tile = job.tiles[job.tiles_before(place) + at];
    const uint32_t* const code = tile.codes + lane_id();
    const bool low = job.input.predicates.admit(query, job.pages.layout, code);
    const bool high = job.input.predicates.admit(query, job.pages.layout, code + 32);
    const uint64_t passing =
        uint64_t{__ballot_sync(kAllLanes, high)} << 32 | __ballot_sync(kAllLanes, low);
    if (lane_id() == 0) tile.rows &= passing;
  }
}

// Block (x, place) takes every gridDim.x-th run of the query's rows.
template <class Table>
__global__ void __launch_bounds__(kScanThreads, 2) scan_by_query(const __grid_constant__ Job job) {
  pdl_wait();
  const uint32_t place = blockIdx.y;
  const uint32_t groups = job.lengths[place] / kGroup;
  if (blockIdx.x * warp_count() >= groups) return;
  const TileScorer scorer = job.scorer(place);
  for (int first = 0; first < job.pq.codebook.shape.subquantizers; first += job.slice) {
    const Slice slice = job.slice_from(first);
    const auto* from = reinterpret_cast<const float4*>(
        job.tables + size_t{place} * job.table_floats() + (first << Table::kBits));
    const int fours = (round_up(slice.count, Table::kRowsAtOnce) << Table::kBits) / 4;
    if (first > 0) __syncthreads();
#pragma unroll 6
    for (int i = threadIdx.x; i < fours; i += kScanThreads)
      dynamic_shared<float4>()[i] = __ldcg(from + i);
    __syncthreads();
    for (uint32_t group = blockIdx.x * warp_count() + warp_id(); group < groups;
         group += gridDim.x * warp_count()) {
      scorer.score<Table>(group, dynamic_shared<float>(), slice);
    }
  }
}

// By a block, with four neighbouring codewords to a thread.
template <bool INNER_PRODUCT>
__device__ void build_residual_table(const CodebookView& codebook, const float* query,
                                     const float* origin, const Slice& slice, float4* table) {
  const int fours = codebook.count / 4;
  for (int i = threadIdx.x; i < round_up(slice.count, PlainLut<8>::kRowsAtOnce) * fours;
       i += blockDim.x) {
    const int m = slice.first + i / fours;
    const int start = codebook.shape.start(m);
    const int width = m < codebook.shape.subquantizers ? codebook.shape.start(m + 1) - start : 0;
    float4 sums{};
#pragma unroll 2
    for (int j = 0; j < width; ++j) {
      const float x = __ldg(query + start + j) - (INNER_PRODUCT ? 0 : __ldg(origin + start + j));
      const float4 words =
          __ldg(reinterpret_cast<const float4*>(codebook.column(m, j)) + i % fours);
      sums = {add_component<INNER_PRODUCT>(sums.x, x, words.x),
              add_component<INNER_PRODUCT>(sums.y, x, words.y),
              add_component<INNER_PRODUCT>(sums.z, x, words.z),
              add_component<INNER_PRODUCT>(sums.w, x, words.w)};
    }
    table[i] = sums;
  }
}

// Block (x, place) takes every gridDim.x-th of the query's lists.
template <int BITS>
__global__ void __launch_bounds__(kScanThreads, 2) scan_by_list(const __grid_constant__ Job job) {
  pdl_wait();
  const uint32_t place = blockIdx.y;
  const uint32_t query = job.set[place];
  const TileScorer scorer = job.scorer(place);
  for (uint32_t probe = blockIdx.x; probe < job.input.probes.counts[query]; probe += gridDim.x) {
    const uint32_t start = job.in_round(job.offsets_of(place)[probe]) * (kPageRows / kGroup);
    const uint32_t end = job.in_round(job.offsets_of(place)[probe + 1]) * (kPageRows / kGroup);
    if (start == end) continue;
    for (int first = 0; first < job.pq.codebook.shape.subquantizers; first += job.slice) {
      const Slice slice = job.slice_from(first);
      const CodebookView& codebook = job.pq.codebook;
      const float* const vector = job.input.queries[query];
      const float* const origin = job.pq.origin(job.input.list(query, probe));
      if (job.input.queries.inner_product) {
        build_residual_table<true>(codebook, vector, origin, slice, dynamic_shared<float4>());
      } else {
        build_residual_table<false>(codebook, vector, origin, slice, dynamic_shared<float4>());
      }
      __syncthreads();
      for (uint32_t group = start + warp_id(); group < end; group += warp_count()) {
        scorer.score<PlainLut<BITS>>(group, dynamic_shared<float>(), slice);
      }
      __syncthreads();
    }
  }
}

template <int BITS = 8>
auto scan_kernel(int bits, bool by_list) {
  if constexpr (BITS > 4) {
    if (bits < BITS) return scan_kernel<BITS - 1>(bits, by_list);
  }
  using QueryTable = std::conditional_t<BITS == BankedLut::kBits, BankedLut, PlainLut<BITS>>;
  return by_list ? scan_by_list<BITS> : scan_by_query<QueryTable>;
}

class LutScan final : public CodeScan {
 public:
  LutScan(Arena& arena, const CodeSearch& search, const PqView& pq, LutScope tables, size_t budget)
      : job_{.pages = search.lists.pages,
             .pq = pq,
             .banked = tables == LutScope::per_query && pq.codebook.shape.bits == BankedLut::kBits},
        table_floats_(tables == LutScope::per_query ? job_.table_floats() : 0),
        dense_(arena, {.queries = search.queries,
                       .rows = search.lists.statistics.most_pages(search.probes) * kPageRows,
                       .keep = search.keep,
                       .group = kGroup,
                       .budget = budget,
                       .query_bytes = 4 * (table_floats_ + search.probes + 2)}),

        useful_blocks_(tables == LutScope::per_list ? search.probes
                                                    : 1 + search.rows_probed() / kScanThreads),
        usual_tiles_(1 + search.rows_probed() / kPageRows) {
    const size_t tiles = dense_.batch() * dense_.stride() / kPageRows;
    const int fitting = kMostTableBytes / (sizeof(float) * job_.pq.codebook.count);
    job_.slice = fitting / kSubCodesAtOnce * kSubCodesAtOnce;
    job_.offsets = arena.take<uint32_t>(dense_.batch() * (search.probes + 1));
    job_.tiles = arena.take<Tile>(tiles);
    job_.entries = arena.take<uint32_t>(tiles);
    job_.lengths = arena.take<uint32_t>(dense_.batch());
    job_.tolerances = arena.take<Tolerance>(search.queries);
    job_.tables = arena.take<float>(dense_.batch() * table_floats_);
  }

  void run(Workspace& workspace, const ProbedQueries& input, const QuerySet& all,
           const Destination& destination) const override {
    Job job = job_;
    job.input = input;
    job.retries = destination.retries;
    const auto scan = [&](const QuerySet& set, DenseKeys keys, uint32_t first_row) {
      job.set = set;
      job.keys = keys;
      job.first_tile = first_row / kPageRows;
      score(workspace, job);
      keys.lengths = job.lengths;
      keys.entries = job.entries;
      return keys;
    };
    if (job.uses_terms()) {
      dense_.run(workspace, all, scan,
                 PqRescorer{job_.pages, job_.pq, input.queries, job.tolerances, 0}, destination);
    } else {
      dense_.run(workspace, all, scan, NoRescorer{job_.pages}, destination);
    }
  }

 private:
  void score(const Workspace& workspace, const Job& job) const {
    const CodebookView& codebook = job.pq.codebook;
    const unsigned count = job.set.count;
    const bool builds = job.tables != nullptr && job.first_tile == 0;
    const unsigned builders = builds ? job.squares() * ceil_div(count, kTablesAtOnce) : 0;
    launch_pdl(plan_scan, {count + builders, kPlanThreads}, workspace, job);
    if (job.input.predicates.of_query != nullptr) {
      Grid grid = warp_each(usual_tiles_);
      grid.blocks.y = count;
      launch_pdl(test_tiles, grid, workspace, job);
    }
    const int blocks =
        std::min(tuning::table_blocks(count, workspace.gpu().multiprocessors()), useful_blocks_);
    const size_t table_bytes =
        sizeof(float) * std::min(job.slice, job.table_rows()) * codebook.count;
    launch_pdl(scan_kernel(codebook.shape.bits, job.tables == nullptr),
               {dim3(blocks, count), kScanThreads, table_bytes}, workspace, job);
  }

  Job job_;
  size_t table_floats_;
  DenseSearch dense_;

  int useful_blocks_;
  int usual_tiles_;  // of a query
};

}  // namespace

std::unique_ptr<CodeScan> make_lut_scan(Arena& arena, const CodeSearch& search, const PqView& pq,
                                        LutScope tables, size_t budget) {
  return std::make_unique<LutScan>(arena, search, pq, tables, budget);
}

}  // namespace gpuann::cuda
