#include "cuda/list_major/scan.hpp"

#include <algorithm>
#include <type_traits>

#include "cuda/device/keys.cuh"
#include "cuda/list_major/decode.cuh"
#include "cuda/list_major/team.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

constexpr int kThreads = 32 * ScanShape::kWarps;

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

// Keeps the least sum of each register over an item's pages, and writes those out.
template <int N>
class MinimaKeeper {
 public:
  __device__ MinimaKeeper(const ScanJob& job, const Team& team, const Item& item)
      : job_(job), team_(team), item_(item) {
#pragma unroll
    for (float& least : minima_) least = INFINITY;
  }

  __device__ __forceinline__ void start(float (&sums)[N / 2], float2 norms) const {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) sums[i] = (i & 2) != 0 ? norms.y : norms.x;
  }

  __device__ __forceinline__ void take(const float (&sums)[N / 2], int /*page*/) {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) minima_[i] = fminf(minima_[i], sums[i]);
  }

  __device__ __forceinline__ void finish() const {
#pragma unroll
    for (int i = 0; i < N / 4; ++i) {
      const int column = i / 2 * 8 + lane_id() % 4 * 2 + i % 2;
      if (column >= static_cast<int>(item_.queries)) continue;
      const Pair pair = team_.pairs()[column];
      const size_t part =
          (size_t{pair.query} * job_.sampled_lists + pair.probe) * job_.parts + item_.part;
      float* const mine =
          job_.minima + part * job_.shape.minima() + team_.warp() * 16 + lane_id() / 4 * 2;
      const float base = team_.offsets()[column];
      const int first = i / 2 * 4 + i % 2;
      *reinterpret_cast<float2*>(mine) = {minima_[first] + base, minima_[first + 2] + base};
    }
  }

 private:
  const ScanJob& job_;
  const Team& team_;
  const Item& item_;
  float minima_[N / 2];
};

// Appends the negative sums to their queries' candidates, by way of the warp's queue.
// The sums may be those of the queries from `column` on.
class HitGatherer {
 public:
  __device__ HitGatherer(const ScanJob& job, const Team& team, const Item& item)
      : job_(job), team_(team), entry_(item.entry) {}

  template <int SUMS>
  __device__ __forceinline__ void start(float (&sums)[SUMS], float2 norms, int column = 0) const {
#pragma unroll
    for (int j = 0; j < SUMS / 8; ++j) {
      const float4 four =
          *reinterpret_cast<const float4*>(team_.limits() + column + 16 * j + lane_id() % 4 * 4);
      const float limits[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < 8; ++i)
        sums[8 * j + i] = ((i & 2) != 0 ? norms.y : norms.x) - limits[i / 4 * 2 + i % 2];
    }
  }

  template <int SUMS>
  __device__ __forceinline__ void take(const float (&sums)[SUMS], int page, int column = 0) {
    const uint32_t tag = page << kPageShift | lane_id() << kLaneShift | column / 2;
    enqueue<(SUMS < 32 ? SUMS : 32)>(sums, tag);
    if constexpr (SUMS > 32) enqueue<SUMS - 32>(sums + 32, tag + 32);
  }

  __device__ __forceinline__ void finish() {
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < queued_; first += 32) {
      if (first + lane_id() < queued_) append(team_.queue()[first + lane_id()]);
    }
    queued_ = 0;
    __syncwarp();
  }

 private:
  // A tag is the page in the item, the lane, and the number of the sum.
  static constexpr int kLaneShift = 7;
  static constexpr int kPageShift = kLaneShift + 5;

  __device__ __forceinline__ void append(const Queued& hit) const {
    const uint32_t lane = hit.tag >> kLaneShift & 31;
    const uint32_t sum = hit.tag % (1U << kLaneShift);
    const uint32_t column = sum / 4 * 8 + lane % 4 * 2 + sum % 2;
    const uint32_t row = threadIdx.x / 32 % 4 * 16 + lane / 4 * 2 + sum / 2 % 2;
    const uint32_t query = team_.pairs()[column].query;
    const uint32_t slot = atomicAdd(job_.candidates.counts + query, 1U);
    const float score = (hit.sum + team_.offsets()[column]) * team_.units()[column];
    if (slot < job_.candidates.capacity) {
      job_.candidates.of(query)[slot] = {to_key(job_.product ? score : fmaxf(score, 0)),
                                         (entry_ + (hit.tag >> kPageShift)) * kPageRows + row};
    }
  }

  template <int COUNT>
  __device__ __forceinline__ void enqueue(const float* sums, uint32_t tag) {
    uint32_t hits = sign_bits<COUNT>(sums);
    while (const unsigned lanes = __ballot_sync(kAllLanes, hits != 0)) {
      if (hits != 0) {
        const int i = 31 - __clz(hits);
        team_.queue()[queued_ + rank_among(lanes)] = {pick<COUNT>(sums, i), tag + i};
        hits ^= 1U << i;
      }
      queued_ += __popc(lanes);
      if (queued_ > ScanShape::kQueueSlots - 32) finish();
    }
  }

  const ScanJob& job_;
  const Team& team_;
  uint32_t entry_;
  int queued_ = 0;
};

// One warp's way through an item. Its warpgroup takes one page in each turn.
template <int WIDTH, bool SHARED_TABLE>
class ItemScanner {
 public:
  // Starts fetching, so that the first codes arrive while the queries are staged.
  __device__ __forceinline__ ItemScanner(const ScanJob& job, const Team& team, const Item& item)
      : job_(job),
        team_(team),
        decoder_(job.table, job.pages.layout.code_words),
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

  // Gives the first terms of the sums of the lane's two rows: infinity for a row that is not there.
  __device__ __forceinline__ float2 begin(int turn) const {
    prefetch(turn + kTurnsAhead);
    const float to_units = job_.table.scale * job_.table.scale / 2;
    const int rows_left = rows_ - page_at(turn) * kPageRows - first_row();
    return {rows_left > 0 ? norms_.x * to_units : INFINITY,
            rows_left > 1 ? norms_.y * to_units : INFINITY};
  }

  // After the last page it stays there, so that fetching needs no test.
  __device__ __forceinline__ void open(int turn) {
    if (!exists(page_at(turn))) return;
    codes_ = codes_at(turn) + first_row();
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
  int rows_;
  unsigned long long my_codes_;  // lane i has the address of the page of turn i
  const uint32_t* codes_ = nullptr;
  float2 norms_{};
};

template <Route ROUTE, Pass PASS, class Scanner>
__device__ __forceinline__ void scan_item(const ScanJob& job, const Team& team, const Item& item,
                                          int columns, Scanner& scanner) {
  if constexpr (ROUTE == Route::resident) {
    scanner.run_resident(HitGatherer(job, team, item), columns);
  } else {
    with_width<widest(PASS)>(columns, [&](auto width) {
      constexpr int N = decltype(width)::value;
      using Keeper = std::conditional_t<PASS == Pass::sample, MinimaKeeper<N>, HitGatherer>;
      scanner.template run_by_chunks<N>(Keeper(job, team, item));
    });
  }
}

template <int WIDTH, Route ROUTE, Pass PASS>
__global__ void __launch_bounds__(kThreads, 1) scan_items(const __grid_constant__ ScanJob job) {
  constexpr int kPass = static_cast<int>(PASS);
  __shared__ uint32_t item_count;
  const Team team(job.shape, uniform(warp_id()));
  const bool leader = team.warp() == 0 && lane_id() == 0;
  const auto item_at = [&](uint32_t ticket) {
    return ticket < item_count ? job.work.items[kPass][ticket] : Item{};
  };

  if (warp_id() == 0) {
    const uint32_t total =
        warp_sum(lane_id() < Items::kClasses ? job.work.counters->classes[kPass][lane_id()] : 0U);
    if (lane_id() == 0) item_count = total;
  }
  if constexpr (ROUTE != Route::global_table) {
    const auto* entries = reinterpret_cast<const uint4*>(job.table.entries);
#pragma unroll 8
    for (uint32_t first = 0; first < job.shape.table_bytes / sizeof(uint4); first += kThreads) {
      dynamic_shared<uint4>()[first + threadIdx.x] = __ldg(entries + first + threadIdx.x);
    }
  }
  __syncthreads();
  if (leader) team.items()[0] = item_at(team.number() * gridDim.x + blockIdx.x);

  for (int slot = 0;; slot ^= 1) {
    team.barrier();  // the item is there, and every warp is done with the last one's queries
    const Item& item = team.items()[slot];
    const int columns = uniform(columns_for(item.queries, ROUTE));
    if (columns == 0) return;
    const uint32_t ticket = leader ? atomicAdd(&job.work.counters->tickets[kPass], 1U) : 0;
    ItemScanner<WIDTH, ROUTE != Route::global_table> scanner(job, team, item);
    const Item next = leader ? item_at(job.shape.teams() * gridDim.x + ticket) : Item{};
    stage_queries<PASS>(job, team, item, columns);
    if (leader) team.items()[slot ^ 1] = next;
    __syncwarp();
    team.barrier();
    scan_item<ROUTE, PASS>(job, team, item, columns, scanner);
  }
}

template <int WIDTH, Pass PASS>
auto kernel_for(const ScanShape& shape) {
  const Route route = route_of(shape);
  if constexpr (PASS == Pass::gather) {
    if (route == Route::resident) return scan_items<WIDTH, Route::resident, PASS>;
  }
  return route == Route::shared_table ? scan_items<WIDTH, Route::shared_table, PASS>
                                      : scan_items<WIDTH, Route::global_table, PASS>;
}

template <int WIDTH>
auto kernel_for(const ScanShape& shape) {
  return shape.pass == Pass::sample ? kernel_for<WIDTH, Pass::sample>(shape)
                                    : kernel_for<WIDTH, Pass::gather>(shape);
}

}  // namespace

std::optional<ScanShape> ScanShape::fit(const DecodeView& table, size_t shared_bytes,
                                        double queries, Pass pass) {
  constexpr size_t kStaticBytes = 128;
  // The table is worth its room as long as a decoded page still meets a fair number of queries.
  for (const size_t table_bytes : {table.entry_bytes(), size_t{0}}) {
    ScanShape shape{.depth = table.depth, .table_bytes = table_bytes, .pass = pass};
    const Route route = route_of(shape);
    const int most = route == Route::resident ? 4 * kResidentColumns : widest(pass);
    const int wanted = columns_for(static_cast<int>(std::clamp<double>(queries, 1, most)), route);
    const int fewest = table_bytes != 0 ? std::min(wanted, 64) : 16;
    for (shape.queries = wanted; shape.queries >= fewest; shape.queries = narrower(shape.queries)) {
      for (shape.warpgroups = 1; shape.warpgroups <= kWarps / 4; shape.warpgroups *= 2) {
        // Each thread of a team stages one query at the most.
        if (shape.queries <= 32 * shape.team_warps() &&
            shape.shared_bytes() + kStaticBytes <= shared_bytes)
          return shape;
      }
    }
  }
  return std::nullopt;
}

void launch_scan(const Workspace& workspace, const ScanJob& job) {
  const int width = job.table.column_width;
  const auto kernel = width == 2   ? kernel_for<2>(job.shape)
                      : width == 4 ? kernel_for<4>(job.shape)
                                   : kernel_for<8>(job.shape);
  const auto blocks = static_cast<unsigned>(workspace.gpu().multiprocessors());
  launch(kernel, {blocks, kThreads, job.shape.shared_bytes()}, workspace, job);
}

}  // namespace gpuann::cuda
