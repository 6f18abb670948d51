// The loop of the list-major scan: fetch, decode, multiply, keep.
#pragma once

#include <type_traits>

#include "cuda/list_major/decode.cuh"
#include "cuda/list_major/team.cuh"

namespace gpuann::cuda {

// Short, plain codes of narrow columns have kernels for each number of steps, because there the
// upkeep of a general loop costs as much as the decoding. A whole row is then resident in a warp's
// registers, and the gathering pass multiplies it by 64 queries at a time.
constexpr int kMostResidentSteps = 4;
constexpr int kResidentColumns = 64;

constexpr bool is_resident(const DecodeView& table, const ScanShape& shape) {
  return shape.table_bytes != 0 && table.narrow() && table.plain &&
         table.steps <= kMostResidentSteps;
}

// The widths of the tile product that are compiled. Sampling needs registers for its minima too.
constexpr int widest(Pass pass) { return pass == Pass::sample ? 64 : 128; }
constexpr int narrower(int columns) { return columns > 64 ? columns - 32 : columns - 16; }

// The least that holds `queries`.
constexpr int columns_for(int queries, bool resident) {
  return queries > 64 && !resident ? round_up(queries, 32) : round_up(queries, 16);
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
template <int WIDTH, bool SHARED_TABLE, int STEPS>
class ItemScanner {
 public:
  // Starts fetching, so that the first codes arrive while the queries are staged.
  __device__ __forceinline__ ItemScanner(const ScanJob& job, const Team& team, const Item& item)
      : job_(job), team_(team), decoder_(job.table, job.pages.layout.code_words) {
    const int first_row = team.warp() % 4 * 16;  // of the warp's, in a page
    const int my_page = page_at(lane_id());
    const int my_rows = static_cast<int>(item.rows) - my_page * kPageRows;
    if (my_rows > 0) {
      my_codes_ =
          reinterpret_cast<unsigned long long>(job.pages.codes(item.entry + my_page) + first_row);
      const uint64_t existing = ~uint64_t{0} >> (kPageRows - min(my_rows, kPageRows));
      my_rows_ = static_cast<uint32_t>((existing & job.pages.allowed_rows(item.entry + my_page)) >>
                                       first_row);
    }
    turns_ = uniform(__popc(__ballot_sync(kAllLanes, my_rows > 0)));
    my_prefetch_turn_ =
        my_rows > 0 && first_row == 0 ? max(lane_id() - kTurnsAhead, -1) : ScanShape::kMostTurns;
    prefetch(-1);
    if (turns_ == 0) return;
    open(0);
    decoder_.fetch(codes_, 0);
  }

  template <class Keeper>
  __device__ __forceinline__ void run_resident(Keeper keeper, int columns) {
    static_assert(STEPS != 0 && STEPS <= kChunkSteps);
    const uint32_t queries = shared_address(team_.halves());

    for (int turn = 0; turn < turns_; ++turn) {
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
          multiply_tile<N>(sums, rows, STEPS, queries + 2 * depth() * column, depth());
          keeper.take(sums, page_at(turn), column);
        });
      }
    }
    keeper.finish();
  }

  template <int N, class Keeper>
  __device__ __forceinline__ void run_by_chunks(Keeper keeper) {
    const uint32_t queries = shared_address(team_.halves());
    for (int turn = 0; turn < turns_; ++turn) {
      float sums[N / 2];
      keeper.start(sums, begin(turn));
      int step = 0;
      do {
        uint32_t rows[kChunkSteps][kStepRegisters];
        decoder_.decode(step, rows);
        const bool last = step + kChunkSteps >= decoder_.steps();
        if (last) open(turn + 1);
        decoder_.fetch(codes_, last ? 0 : step + kChunkSteps);
        multiply_tile<N>(sums, rows, decoder_.steps() - step, queries + step * kStepBytes, depth());
        step += kChunkSteps;
      } while (step < decoder_.steps());
      keeper.take(sums, page_at(turn));
    }
    keeper.finish();
  }

 private:
  static constexpr int kChunkSteps = ChunkDecoder<WIDTH, SHARED_TABLE, STEPS>::kChunkSteps;
  static constexpr int kTurnsAhead = 3;

  __device__ int depth() const { return decoder_.steps() * kStepDepth; }
  __device__ int page_at(int turn) const { return team_.warp() / 4 + turn * job_.shape.warpgroups; }

  // Gives the first terms of the sums of the lane's two rows: infinity for a row that is not there,
  // or is masked.
  __device__ __forceinline__ float2 begin(int turn) const {
    prefetch(turn);
    const float to_units = job_.table.scale * job_.table.scale / 2;
    const uint32_t rows = __shfl_sync(kAllLanes, my_rows_, turn) >> lane_id() / 4 * 2;
    return {(rows & 1) != 0 ? norms_.x * to_units : INFINITY,
            (rows & 2) != 0 ? norms_.y * to_units : INFINITY};
  }

  // After the last page it stays there, so that fetching needs no test.
  __device__ __forceinline__ void open(int turn) {
    codes_ = reinterpret_cast<const uint32_t*>(
                 __shfl_sync(kAllLanes, my_codes_, min(turn, turns_ - 1))) +
             lane_id() / 4 * 2;
    if (!job_.product)
      norms_ = __ldcg(reinterpret_cast<const float2*>(codes_ + job_.pages.layout.norms_at()));
  }

  __device__ __forceinline__ void prefetch(int turn) const {
    if (turn != my_prefetch_turn_) return;
    const int words = job_.pages.layout.norms_at() + (job_.product ? 0 : kPageRows);
    prefetch_to_l2(reinterpret_cast<const void*>(my_codes_), words * sizeof(uint32_t));
  }

  const ScanJob& job_;
  const Team& team_;
  ChunkDecoder<WIDTH, SHARED_TABLE, STEPS> decoder_;
  int turns_;

  // Lane i describes the warp's 16 rows in turn i: where their codes are, a bit for each that may
  // be found, and in which turn to ask for their page. Only the warpgroup's first warp asks.
  unsigned long long my_codes_ = 0;
  uint32_t my_rows_ = 0;
  int my_prefetch_turn_;

  // Of the lane's two rows, in the page that is open.
  const uint32_t* codes_ = nullptr;
  float2 norms_{};
};

}  // namespace gpuann::cuda
