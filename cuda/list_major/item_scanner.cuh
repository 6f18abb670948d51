// The loop of the list-major scan: fetch, decode, multiply, keep.
#pragma once

#include <type_traits>

#include "cuda/list_major/decode.cuh"
#include "cuda/list_major/team.cuh"

namespace gpuann::cuda {

// How a warp goes through a page.
enum class Route : uint8_t {
  // A whole row fits in its registers: it decodes once, then multiplies by 64 queries at a time.
  resident,
  // It keeps the sums of all the queries, and decodes a chunk at a time, from a table in
  shared_table,
  global_table,
};
constexpr int kResidentSteps = 4;
constexpr int kResidentColumns = 64;

constexpr Route route_of(const ScanShape& shape) {
  if (shape.table_bytes == 0) return Route::global_table;
  const bool fits = shape.depth <= kResidentSteps * kStepDepth;
  return fits && shape.pass == Pass::gather ? Route::resident : Route::shared_table;
}

// The widths of the tile product that are compiled. Sampling needs registers for its minima too.
constexpr int widest(Pass pass) { return pass == Pass::sample ? 64 : 128; }
constexpr int narrower(int columns) { return columns > 64 ? columns - 32 : columns - 16; }

// The least that holds `queries`.
constexpr int columns_for(int queries, Route route) {
  return queries > 64 && route != Route::resident ? round_up(queries, 32) : round_up(queries, 16);
}

// Calls use(std::integral_constant) with `columns`, or N if that is less.
template <int N, class Use>
__device__ __forceinline__ void with_width(int columns, Use use) {
  if constexpr (N > 16) {
    if (columns < N) return with_width<narrower(N)>(columns, use);
  }
  use(std::integral_constant<int, N>{});
}

// One warp's way through an item. Its warpgroup takes one page in each turn.
template <int WIDTH, bool SHARED_TABLE>
class ItemScanner {
 public:
  // Starts fetching, so that the first codes arrive while the queries are staged.
  __device__ __forceinline__ ItemScanner(const ScanJob& job, const Team& team, const Item& item)
      : job_(job),
        team_(team),
        decoder_(job.table, job.pages.layout.code_words),
        entry_(uniform(item.entry)),
        rows_(uniform(item.rows + 0)) {
    const int my_page = page_at(lane_id());
    my_codes_ = reinterpret_cast<unsigned long long>(
        exists(my_page) ? job.pages.codes(item.entry + my_page) : nullptr);
    for (int turn = 1; turn < kTurnsAhead; ++turn) prefetch(turn);
    if (!exists(page_at(0))) return;
    open(0);
    decoder_.fetch(codes_, 0);
  }

  template <class Keeper>
  __device__ __forceinline__ void run_resident(Keeper keeper, int columns) {
    static_assert(kChunkSteps == kResidentSteps);
    const uint32_t queries = shared_address(team_.halves());
    const int depth = job_.table.depth;
    for (int turn = 0; exists(page_at(turn)); ++turn) {
      const float2 norms = begin(turn);
      uint32_t rows[kChunkSteps][kStepRegisters];
      decoder_.decode(0, rows);
      open(turn + 1);
      decoder_.fetch(codes_, 0);
#pragma unroll 1
      for (int column = 0; column < columns; column += kResidentColumns) {
        with_width<kResidentColumns>(columns - column, [&](auto width) {
          constexpr int N = decltype(width)::value;
          float sums[N / 2];
          keeper.start(sums, norms, column);
          multiply_tile<N>(sums, rows, job_.table.steps, queries + 2 * depth * column, depth);
          keeper.take(sums, page_at(turn), column);
        });
      }
    }
    keeper.finish();
  }

  template <int N, class Keeper>
  __device__ __forceinline__ void run_by_chunks(Keeper keeper) {
    const uint32_t queries = shared_address(team_.halves());
    for (int turn = 0; exists(page_at(turn)); ++turn) {
      float sums[N / 2];
      keeper.start(sums, begin(turn));
      int step = 0;
      do {
        uint32_t rows[kChunkSteps][kStepRegisters];
        decoder_.decode(step, rows);
        const bool last = step + kChunkSteps >= job_.table.steps;
        if (last) open(turn + 1);
        decoder_.fetch(codes_, last ? 0 : step + kChunkSteps);
        multiply_tile<N>(sums, rows, job_.table.steps - step, queries + step * kStepBytes,
                         job_.table.depth);
        step += kChunkSteps;
      } while (step < job_.table.steps);
      keeper.take(sums, page_at(turn));
    }
    keeper.finish();
  }

 private:
  static constexpr int kChunkSteps = ChunkDecoder<WIDTH, SHARED_TABLE>::kChunkSteps;
  static constexpr int kTurnsAhead = 3;

  __device__ int page_at(int turn) const { return team_.warp() / 4 + turn * job_.shape.warpgroups; }
  __device__ bool exists(int page) const { return page * kPageRows < rows_; }
  __device__ int first_row() const { return team_.warp() % 4 * 16 + lane_id() / 4 * 2; }

  __device__ const uint32_t* codes_at(int turn) const {
    return reinterpret_cast<const uint32_t*>(__shfl_sync(kAllLanes, my_codes_, turn));
  }

  // Gives the first terms of the sums of the lane's two rows: infinity for a row that is not there,
  // or is masked.
  __device__ __forceinline__ float2 begin(int turn) const {
    prefetch(turn + kTurnsAhead);
    const float to_units = job_.table.scale * job_.table.scale / 2;
    const int rows_left = rows_ - page_at(turn) * kPageRows - first_row();
    const uint32_t allowed = allowed_ >> first_row() % 8;
    return {rows_left > 0 && (allowed & 1) != 0 ? norms_.x * to_units : INFINITY,
            rows_left > 1 && (allowed & 2) != 0 ? norms_.y * to_units : INFINITY};
  }

  // After the last page it stays there, so that fetching needs no test.
  __device__ __forceinline__ void open(int turn) {
    if (!exists(page_at(turn))) return;
    codes_ = codes_at(turn) + first_row();
    if (job_.pages.allowed != nullptr) {
      allowed_ =
          __ldg(reinterpret_cast<const uint8_t*>(job_.pages.allowed + (entry_ + page_at(turn))) +
                first_row() / 8);
    }
    if (!job_.product)
      norms_ = __ldcg(reinterpret_cast<const float2*>(codes_ + job_.pages.layout.norms_at()));
  }

  // Each thread of the warpgroup asks for one cache line, which covers codes of up to 252 bytes.
  __device__ __forceinline__ void prefetch(int turn) const {
    if (!exists(page_at(turn))) return;
    const uint32_t* codes = codes_at(turn);
    const int word = threadIdx.x % 128 * 32;
    if (word < job_.pages.layout.norms_at() + (job_.product ? 0 : kPageRows))
      prefetch_to_l2(codes + word);
  }

  const ScanJob& job_;
  const Team& team_;
  ChunkDecoder<WIDTH, SHARED_TABLE> decoder_;
  uint32_t entry_;
  int rows_;
  unsigned long long my_codes_;  // lane i has the address of the page of turn i
  const uint32_t* codes_ = nullptr;
  float2 norms_{};
  uint32_t allowed_ = 0xff;  // the byte of the mask that holds the lane's rows
};

}  // namespace gpuann::cuda
