// The skeleton of the list-major scan, whose steps plan.hpp describes. Teams of warps draw work
// items. For each page of an item, a warpgroup fetches the codes, decodes them into the registers
// of a page product (gemm/page_gemm.cuh), multiplies them by the item's queries, and hands the
// accumulators to an epilogue. A codec's kernel stages the queries, and supplies two parameters.
//
// A Decoder, made from the job, serves a lane's two rows of a page. It has
//   Job, Accumulator          its ScanJob, and the type that multiply_page() adds up
//   kChunkSteps, steps()      steps that it decodes at a time, and those of a row
//   kFixedSteps               likewise of a row, for run_resident() only
//   words_read(job)           how much of a page to prefetch
//   fetch(rows, step)         starts to load a chunk of codes, which decode(step, out, at) ends
//   kSlots                    for run_slotted() only: chunks that it holds, each in a slot that
//                             fetch(slot, rows, step) fills and decode(slot, out) empties
//   fetch_terms(job, rows)    starts to load the rows' terms, which terms(findable) gives
//
// An Epilogue has
//   start(acc, terms)           gives the accumulators their first values
//   apply(acc, page)            sees the finished ones
//   finish()                    ends the item
#pragma once

#include <type_traits>

#include "cuda/device/block.cuh"
#include "cuda/device/score.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/gemm/page_gemm.cuh"
#include "cuda/gemm/pipeline.cuh"
#include "cuda/pages/pages.hpp"
#include "cuda/runtime/launch.cuh"
#include "cuda/scan/plan.hpp"

namespace gpuann::cuda {

// ---- Teams

// A hit that waits in a warp's queue.
struct alignas(8) QueuedHit {
  float accumulator;
  uint32_t tag;
};

// One thread's view of its team, and of the team's shared memory. "Column" is the number of a query
// within the item.
class Team {
 public:
  __device__ Team(const ScanShape& shape, int block_warp) : shape_(shape) {
    number_ = block_warp >> (__ffs(shape.team_warps()) - 1);
    warp_ = block_warp & (shape.team_warps() - 1);
    start_ = dynamic_shared() + (shape.offsets.first_team + number_ * shape.offsets.next_team);
  }

  __device__ int number() const { return number_; }
  __device__ int warp() const { return warp_; }
  __device__ void barrier() const { named_barrier(number_ + 1, 32 * shape_.team_warps()); }

  __device__ uint32_t* halves() const { return reinterpret_cast<uint32_t*>(start_); }

  // For each column. Gathering subtracts the limit from its accumulators before the product, so
  // that a row is a hit exactly if its accumulator ends negative; limit_slot() gives their order.
  // A row's score is then (accumulator + offset) * unit.
  __device__ float* limits() const {
    return reinterpret_cast<float*>(start_ + shape_.offsets.limits);
  }
  __device__ float* factors() const { return limits() - shape_.queries; }  // in the same order
  __device__ float* offsets() const { return limits() + shape_.queries; }
  __device__ float* units() const { return offsets() + shape_.queries; }
  __device__ Pair* pairs() const { return reinterpret_cast<Pair*>(units() + shape_.queries); }
  __device__ WorkItem* items() const {
    return reinterpret_cast<WorkItem*>(pairs() + shape_.queries);
  }
  __device__ QueuedHit* queue(int slots) const {
    return reinterpret_cast<QueuedHit*>(items() + 2) + warp_ * slots;
  }

  // Of every 16 columns, a lane's four lie together.
  static __device__ int limit_slot(int column) {
    return column / 16 * 16 + column / 2 % 4 * 4 + column / 8 % 2 * 2 + column % 2;
  }

 private:
  const ScanShape& shape_;
  int number_;
  int warp_;
  std::byte* start_;
};

// ---- Streaming
//
// Brings a table that shared memory cannot hold through it, a chunk at a time, together with the
// same chunk of an item's queries. The block is then one team.

template <class Job>
class ChunkStream {
 public:
  // A barrier of the block must follow. Columns past an item's queries are never copied, and must
  // not hold NaN.
  __device__ ChunkStream(const Job& job, int warp)
      : job_(job), pipeline_(address(job.shape.stages), warp) {
    pipeline_.init(job.shape.stages);
    for (uint32_t i = threadIdx.x; i < job.shape.stages * job.shape.stage_bytes() / sizeof(uint4);
         i += blockDim.x)
      dynamic_shared<uint4>()[i] = {};
    fence_async_shared();
  }

  // Every warp must have left the last item. Gives the iterations in which to take its pages,
  // `together` for each warpgroup.
  __device__ int start(const WorkItem& item, int together) {
    const int iterations =
        ceil_div(static_cast<int>(item.rows), together * job_.shape.warpgroups * kPageRows);
    item_ = &item;
    unfilled_ = iterations * job_.table.chunks();
    chunk_ = 0;
    first_ = true;
    pipeline_.fence_sources();
    if (pipeline_.is_producer()) fence_async_shared();
    PipelineState ahead = state_;
#pragma unroll 1
    for (int i = 0; i < job_.shape.stages; ++i, ahead.advance(job_.shape.stages)) fill(ahead.stage);
    return iterations;
  }

  // Waits for the next chunk, and gives where in shared memory its table starts. Its queries
  // follow.
  __device__ __forceinline__ uint32_t enter() const {
    pipeline_.wait_full(state_);
    return state_.stage * job_.shape.stage_bytes();
  }

  // With stages to spare it refills the one before, so that the warps need not keep step.
  __device__ __forceinline__ void leave() {
    pipeline_.release(state_);
    const bool lags = job_.shape.stages > 2;
    if (pipeline_.is_producer() && unfilled_ > 0 && !(lags && first_)) {
      PipelineState left = state_;
      if (lags && left.stage-- == 0) left = {job_.shape.stages - 1, left.parity ^ 1};
      pipeline_.wait_empty(left);
      fence_async_shared();
      fill(left.stage);
    }
    first_ = false;
    state_.advance(job_.shape.stages);
  }

  // For a warp with no page in an iteration. It has to keep step, or it could release a stage
  // twice.
  __device__ void skip(int chunks) {
    for (; chunks > 0; --chunks) enter(), leave();
  }

 private:
  __device__ uint32_t address(int stage) const {
    return shared_address(dynamic_shared()) + stage * job_.shape.stage_bytes();
  }

  __device__ __forceinline__ void fill(int stage) {
    if (unfilled_ == 0) return;
    const uint32_t table_bytes = job_.shape.table_bytes;
    const size_t group = size_t{job_.staged.groups} * chunk_ + item_->pair / kGroupPairs;
    pipeline_.fill(
        stage, {address(stage), job_.table.entries + chunk_ * table_bytes, table_bytes},
        {address(stage) + table_bytes, job_.staged.halves + group * StagedPairs::kGroupBytes,
         ceil_div(item_->queries + 0U, kGroupPairs) * StagedPairs::kGroupBytes});
    --unfilled_;
    if (++chunk_ == job_.table.chunks()) chunk_ = 0;
  }

  const Job& job_;
  Pipeline<ScanShape::kWarps> pipeline_;
  PipelineState state_;
  const WorkItem* item_ = nullptr;
  int unfilled_ = 0;  // chunks of the item, over all its iterations
  int chunk_ = 0;     // the next to be filled
  bool first_ = true;
};

// ---- Epilogues
//
// Those of the two passes, for float accumulators to which a row's one term is added.

// Keeps the least accumulator of each register over an item's pages, and writes those out.
template <class Job, int N>
class MinimaEpilogue {
 public:
  __device__ MinimaEpilogue(const Job& job, const Team& team, const WorkItem& item)
      : job_(job), team_(team), item_(item) {
#pragma unroll
    for (float& least : minima_) least = INFINITY;
  }

  __device__ __forceinline__ void start(float (&acc)[N / 2], float2 terms) const {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) acc[i] = (i & 2) != 0 ? terms.y : terms.x;
  }

  __device__ __forceinline__ void apply(const float (&acc)[N / 2], int /*page*/) {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) minima_[i] = fminf(minima_[i], acc[i]);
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
  const Job& job_;
  const Team& team_;
  const WorkItem& item_;
  float minima_[N / 2];
};

// Appends the negative accumulators to their queries' candidates, by way of the warp's queue.
// The accumulators may be those of the queries from `column` on.
template <class Job, bool SCALED = false>
class ThresholdEpilogue {
 public:
  __device__ ThresholdEpilogue(const Job& job, const Team& team, const WorkItem& item)
      : job_(job),
        team_(team),
        entry_(item.entry),
        limits_(shared_address(team.limits() + lane_id() % 4 * 4)),
        queue_(shared_address(team.queue(kQueueSlots))) {}

  // For a kernel that has two registers to spare.
  __device__ void hold_addresses() { limits_ = in_register(limits_), queue_ = in_register(queue_); }

  template <int COUNT>
  __device__ __forceinline__ void start(float (&acc)[COUNT], float2 terms, int column = 0) const {
#pragma unroll
    for (int j = 0; j < COUNT / 8; ++j) {
      const float4 four = from_shared_address<float4>(limits_ + sizeof(float) * column)[4 * j];
      const float limits[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < 8; ++i)
        acc[8 * j + i] = ((i & 2) != 0 ? terms.y : terms.x) - limits[i / 4 * 2 + i % 2];
    }
  }

  template <int COUNT>
  __device__ __forceinline__ void apply(const float (&acc)[COUNT], int page, int column = 0) {
    const uint32_t tag = page << kPageShift | lane_id() << kLaneShift | column / 2;
    enqueue<(COUNT < 32 ? COUNT : 32)>(acc, tag);
    if constexpr (COUNT > 32) enqueue<COUNT - 32>(acc + 32, tag + 32);
  }

  __device__ __forceinline__ void finish() {
    __syncwarp();
    if constexpr (kQueueSlots <= kAtOnce) {
      deliver(queue_, queued_);
    } else {
#pragma unroll 1
      for (int first = 0; first < queued_; first += kAtOnce)
        deliver(queue_ + first * sizeof(QueuedHit), min(queued_ - first, kAtOnce));
    }
    queued_ = 0;
    __syncwarp();
  }

 private:
  static constexpr int kQueueSlots = tuning::queue_slots(SCALED);
  static constexpr int kAtOnce = 96;

  // A tag is the page in the item, the lane, and the number of the accumulator.
  static constexpr int kLaneShift = 7;
  static constexpr int kPageShift = kLaneShift + 5;
  static_assert(ScanShape::kMostResidentQueries / 2 <= 1 << kLaneShift);

  static __device__ uint32_t lane_of(const QueuedHit& hit) { return hit.tag >> kLaneShift & 31; }
  static __device__ uint32_t column_of(const QueuedHit& hit) {
    return hit.tag % (1U << kLaneShift) / 4 * 8 + lane_of(hit) % 4 * 2 + hit.tag % 2;
  }

  __device__ __forceinline__ void store(const QueuedHit& hit, uint32_t slot) const {
    const uint32_t column = column_of(hit);
    const uint32_t row = warp_id() % 4 * 16 + lane_of(hit) / 4 * 2 + hit.tag / 2 % 2;
    const float score = (hit.accumulator + team_.offsets()[column]) * team_.units()[column];
    job_.candidates.of(team_.pairs()[column].query)[slot] = {
        to_key(job_.inner_product ? score : fmaxf(score, 0)),
        (entry_ + (hit.tag >> kPageShift)) * kPageRows + row};
  }

  // Many slots are asked for before any is used, so that the warp seldom waits for the atomics.
  __device__ __forceinline__ void deliver(uint32_t hits, int count) const {
    constexpr int kEach = kAtOnce / 32;
    const QueuedHit* const mine = from_shared_address<QueuedHit>(hits) + lane_id();
    uint32_t slots[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      slots[i] = UINT32_MAX;
      if (32 * i + lane_id() < count)
        slots[i] =
            atomicAdd(job_.candidates.counts + team_.pairs()[column_of(mine[32 * i])].query, 1U);
    }
#pragma unroll 1
    for (int i = 0; 32 * i < count; ++i) {
      if (slots[0] < job_.candidates.capacity) store(mine[32 * i], slots[0]);
#pragma unroll
      for (int j = 1; j < kEach; ++j) slots[j - 1] = slots[j];
    }
  }

  template <int COUNT>
  __device__ __forceinline__ void enqueue(const float* acc, uint32_t tag) {
    uint32_t hits = sign_bits<COUNT>(acc);
    while (const unsigned lanes = __ballot_sync(kAllLanes, hits != 0)) {
      if (hits != 0) {
        const int i = 31 - __clz(hits);
        *from_shared_address<QueuedHit>(queue_ +
                                        sizeof(QueuedHit) * (queued_ + rank_among(lanes))) = {
            pick<COUNT>(acc, i), tag + i};
        hits ^= 1U << i;
      }
      queued_ += __popc(lanes);
      if (queued_ > kQueueSlots - 32) finish();
    }
  }

  const Job& job_;
  const Team& team_;
  uint32_t entry_;
  uint32_t limits_;  // shared addresses: of the lane's first, and of the warp's
  uint32_t queue_;
  int queued_ = 0;
};

// Makes either of those serve integer accumulators, whose score is
//
//   the row's term + the row's scale * the query's factor * the accumulator
//
// Gathering needs only its sign beside the limit. So it takes the score over minus the factor,
// which is positive and is the column's unit, and that saves an instruction. A column's entry among
// the team's factors is then the inverse of that unit.
struct ScaledTerms {
  float2 terms;
  float2 scales;
};

template <Pass PASS, class Inner>
class ScalingEpilogue {
 public:
  __device__ ScalingEpilogue(const Team& team, const Inner& inner)
      : inner_(inner), factors_(shared_address(team.factors() + lane_id() % 4 * 4)) {}

  template <int COUNT>
  __device__ __forceinline__ void start(int32_t (&acc)[COUNT], const ScaledTerms& rows) {
    rows_ = rows;
#pragma unroll
    for (int32_t& each : acc) each = 0;
  }

  template <int COUNT>
  __device__ __forceinline__ void apply(const int32_t (&acc)[COUNT], int page) {
    float scores[COUNT];
    inner_.start(scores, {-0.0F, -0.0F});
#pragma unroll
    for (int j = 0; j < COUNT / 8; ++j) {
      const float4 four = from_shared_address<float4>(factors_)[4 * j];
      const float factors[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float factor = factors[i / 4 * 2 + i % 2];
        const float term = (i & 2) != 0 ? rows_.terms.y : rows_.terms.x;
        const float scale = (i & 2) != 0 ? rows_.scales.y : rows_.scales.x;
        const auto product = static_cast<float>(acc[8 * j + i]);
        float& score = scores[8 * j + i];
        score = PASS == Pass::gather ? fmaf(-scale, product, fmaf(term, factor, score))
                                     : fmaf(scale, factor * product, term);
      }
    }
    inner_.apply(scores, page);
  }

  __device__ __forceinline__ void finish() { inner_.finish(); }

 private:
  Inner inner_;
  uint32_t factors_;  // the shared address of the lane's first
  ScaledTerms rows_{};
};

// ---- The main loop

// Calls use(std::integral_constant) with `columns`, or N if that is less.
template <int N, class Use>
__device__ __forceinline__ void with_width(int columns, Use use) {
  if constexpr (N > 16) {
    if (columns < N) return with_width<narrower(N)>(columns, use);
  }
  use(std::integral_constant<int, N>{});
}

// One warp's way through an item. Its warpgroup takes one page in each iteration.
template <class Decoder>
class ItemScanner {
 public:
  using Job = typename Decoder::Job;
  using Accumulator = typename Decoder::Accumulator;

  // Starts fetching, so that the first codes arrive while the queries are staged.
  __device__ __forceinline__ ItemScanner(const Job& job, const Team& team, const WorkItem& item)
      : job_(job), team_(team), reader_{Decoder(job)} {
    const int first_row = team.warp() % 4 * 16;  // of the warp's, in a page
    int my_page = page_at(lane_id());
    if constexpr (kSkipsPages) my_page = skip_empty_pages(item, my_page);
    const int my_rows = static_cast<int>(item.rows) - my_page * kPageRows;
    if (my_rows > 0) {
      my_codes_ =
          reinterpret_cast<unsigned long long>(job.pages.codes(item.entry + my_page) + first_row);

      my_rows_ = static_cast<uint32_t>(job.pages.findable_rows(item.entry + my_page, my_rows) >>
                                       first_row);
      if constexpr (kSkipsPages) my_rows_ = __byte_perm(my_rows_, my_page, 0x5410);
    }
    iterations_ = uniform(__popc(__ballot_sync(kAllLanes, my_rows > 0)));
    my_prefetch_iteration_ = my_rows > 0 && first_row == 0 ? max(lane_id() - kPrefetchDistance, -1)
                                                           : ScanShape::kMostIterations;
    prefetch(-1);
    if (iterations_ > 0) read(reader_, 0);
  }

  // The queries are multiplied kResidentColumns at a time, and the last LAST of them together.
  template <int LAST, class Epilogue>
  __device__ __forceinline__ void run_resident(Epilogue epilogue, int columns) {
    constexpr int kSteps = Decoder::kFixedSteps;
    static_assert(kSteps != 0 && kSteps <= kChunkSteps && LAST <= kResidentColumns);
    const uint32_t queries = uniform(shared_address(team_.halves()));
    epilogue.hold_addresses();

    for (int iteration = 0; iteration < iterations_; ++iteration) {
      const auto terms = begin(reader_, iteration);
      uint32_t rows[kChunkSteps][kStepRegisters];
      reader_.decoder.decode(0, rows);
      read(reader_, iteration + 1);
      const auto multiply = [&](auto width, int column) {
        constexpr int N = decltype(width)::value;
        Accumulator acc[N / 2];
        epilogue.start(acc, terms, column);
        multiply_page<N>(acc, rows, kSteps, queries + 2 * depth() * column, depth());
        epilogue.apply(acc, page_at(iteration), column);
      };
      multiply(std::integral_constant<int, LAST>{}, columns - LAST);
#pragma unroll 1
      for (int column = 0; column < columns - LAST; column += kResidentColumns)
        multiply(std::integral_constant<int, kResidentColumns>{}, column);
    }
    epilogue.finish();
  }

  // For a table that is held in shared memory, with all of the queries.
  template <int N, class Epilogue>
  __device__ __forceinline__ void run_held(Epilogue epilogue) {
    const uint32_t queries = shared_address(team_.halves());
    for (int iteration = 0; iteration < iterations_; ++iteration) {
      Accumulator acc[N / 2];
      epilogue.start(acc, begin(reader_, iteration));
      int step = 0;
      do {
        uint32_t rows[kChunkSteps][kStepRegisters];
        advance(reader_, step, iteration + 1, rows);
        multiply_page<N>(acc, rows, steps() - step, queries + step * kStepBytes, depth());
        step += kChunkSteps;
      } while (step < steps());
      epilogue.apply(acc, page_at(iteration));
    }
    epilogue.finish();
  }

  // Likewise, but a chunk is fetched as many chunks ahead as the decoder has slots: for a short
  // row, a page ahead.
  template <int N, class Epilogue>
  __device__ __forceinline__ void run_slotted(Epilogue epilogue) {
    constexpr int kAhead = Decoder::kSlots * kChunkSteps;
    const uint32_t queries = uniform(shared_address(team_.halves()));
    for (int iteration = 0; iteration < iterations_; ++iteration) {
      Accumulator acc[N / 2];
      epilogue.start(acc, begin(reader_, iteration));
      const uint32_t* const codes = reader_.codes;
      open(reader_, iteration + 1);
#pragma unroll 1
      for (int first = 0; first < steps(); first += kAhead) {
#pragma unroll
        for (int slot = 0; slot < Decoder::kSlots; ++slot) {
          const int step = first + slot * kChunkSteps;
          if (slot > 0 && step >= steps()) break;
          uint32_t rows[kChunkSteps][kStepRegisters];
          reader_.decoder.decode(slot, rows);
          const bool same_page = step + kAhead < steps();
          reader_.decoder.fetch(slot, same_page ? codes : reader_.codes,
                                same_page ? step + kAhead : slot * kChunkSteps);
          multiply_page<N>(acc, rows, kChunkSteps, queries + step * kStepBytes, depth());
        }
      }
      epilogue.apply(acc, __shfl_sync(kAllLanes, my_rows_, iteration) >> 16);
    }
    epilogue.finish();
  }

  // The team takes `iterations` of PAGES for each warpgroup, and this one may run out of pages
  // before that.
  template <int N, int PAGES, class Epilogue>
  __device__ __forceinline__ void run_streamed(Epilogue epilogue, ChunkStream<Job>& stream,
                                               int iterations) {
    static_assert(PAGES <= 2 && kChunkSteps * kStepDepth == kStreamedDepth);
    Reader other = reader_;
    Reader* const readers[2] = {&reader_, &other};
    if (PAGES == 2 && iterations_ > 1) read(other, 1);
    for (int iteration = 0; iteration < iterations_; iteration += PAGES) {
      Accumulator acc[PAGES][N / 2];
#pragma unroll
      for (int p = 0; p < PAGES; ++p) epilogue.start(acc[p], begin(*readers[p], iteration + p));
      int step = 0;
      do {
        const uint32_t table = stream.enter();
#pragma unroll
        for (int p = 0; p < PAGES; ++p) {
          if (p > 0 && iteration + p >= iterations_) break;
          uint32_t rows[kChunkSteps][kStepRegisters];
          advance(*readers[p], step, iteration + p + PAGES, rows, table);
          multiply_page<N>(acc[p], rows, kChunkSteps,
                           shared_address(dynamic_shared()) + table + job_.shape.table_bytes,
                           kStreamedDepth);
        }
        stream.leave();
        step += kChunkSteps;
      } while (step < steps());
#pragma unroll
      for (int p = 0; p < PAGES; ++p) epilogue.apply(acc[p], page_at(iteration + p));
    }
    epilogue.finish();
    stream.skip((iterations - ceil_div(iterations_, PAGES)) * job_.table.chunks());
  }

 private:
  static constexpr int kChunkSteps = Decoder::kChunkSteps;
  static constexpr int kPrefetchDistance = 3;
  static constexpr bool kSkipsPages = requires { Decoder::kSlots; };  // in run_slotted()
  static_assert(kPageRows == 4 * 16, "a warpgroup takes a page, and a warp 16 rows");
  static_assert(ScanShape::kMostIterations <= 32, "a lane describes each page");

  // Of the lane's two rows, in a page that is open.
  struct Reader {
    Decoder decoder;
    const uint32_t* codes = nullptr;
  };

  __device__ int steps() const { return reader_.decoder.steps(); }
  __device__ int depth() const { return steps() * kStepDepth; }
  __device__ int page_at(int iteration) const {
    return team_.warp() / 4 + iteration * job_.shape.warpgroups;
  }

  // Rows that came in together share pages, and a filter often allows none of them. This gives lane
  // i the i-th of the warpgroup's pages that has a row to find, or else one past the item's end.
  __device__ __forceinline__ int skip_empty_pages(const WorkItem& item, int my_page) const {
    if (job_.pages.allowed == nullptr) return my_page;
    const bool has_rows = my_page * kPageRows < static_cast<int>(item.rows) &&
                          job_.pages.allowed[item.entry + my_page] != 0;
    return page_at(min(__fns(__ballot_sync(kAllLanes, has_rows), 0, lane_id() + 1), 32U));
  }

  // Gives the terms of the lane's two rows.
  __device__ __forceinline__ auto begin(const Reader& reader, int iteration) const {
    prefetch(iteration);
    return reader.decoder.terms(__shfl_sync(kAllLanes, my_rows_, iteration) >> lane_id() / 4 * 2);
  }

  // After the last page it stays there, so that fetching needs no test.
  __device__ __forceinline__ void open(Reader& reader, int iteration) const {
    reader.codes = reinterpret_cast<const uint32_t*>(
                       __shfl_sync(kAllLanes, my_codes_, min(iteration, iterations_ - 1))) +
                   lane_id() / 4 * 2;
    reader.decoder.fetch_terms(job_, reader.codes);
  }

  __device__ __forceinline__ void read(Reader& reader, int iteration) const {
    open(reader, iteration);
    reader.decoder.fetch(reader.codes, 0);
  }

  // Decodes the chunk at `step`, and starts to fetch the next: after the last, of `next_iteration`.
  __device__ __forceinline__ void advance(Reader& reader, int step, int next_iteration,
                                          uint32_t (&rows)[kChunkSteps][kStepRegisters],
                                          uint32_t table = 0) const {
    reader.decoder.decode(step, rows, table);
    const bool last = step + kChunkSteps >= steps();
    if (last) open(reader, next_iteration);
    reader.decoder.fetch(reader.codes, last ? 0 : step + kChunkSteps);
  }

  __device__ __forceinline__ void prefetch(int iteration) const {
    if (iteration != my_prefetch_iteration_) return;
    const int words = Decoder::words_read(job_);
    prefetch_to_l2(reinterpret_cast<const void*>(my_codes_), words * sizeof(uint32_t));
  }

  const Job& job_;
  const Team& team_;
  Reader reader_;
  int iterations_;

  // Lane i describes the warp's 16 rows in iteration i: where their codes are, a bit for each that
  // may be found, and in which iteration to ask for their page. Only the warpgroup's first warp
  // asks. Where pages are skipped, the page's number lies above those bits.
  unsigned long long my_codes_ = 0;
  uint32_t my_rows_ = 0;
  int my_prefetch_iteration_;
};

// ---- Drawing items

constexpr int kScanThreads = 32 * ScanShape::kWarps;

// Calls scan(item, columns, prepare) for each item that the team draws. That must call
// prepare(stage), where stage() writes the columns, before it reads them.
template <Pass PASS, bool RESIDENT, class Job, class Scan>
__device__ __forceinline__ void for_each_item(const Job& job, const Team& team, Scan scan) {
  constexpr int kPass = static_cast<int>(PASS);
  __shared__ uint32_t item_count;
  const bool leader = team.warp() == 0 && lane_id() == 0;
  const auto item_at = [&](uint32_t ticket) {
    return ticket < item_count ? job.work.items[kPass][ticket] : WorkItem{};
  };

  pdl_wait();
  if (warp_id() == 0) {
    const uint32_t total = warp_sum(
        lane_id() < WorkItems::kClasses ? job.work.counters->classes[kPass][lane_id()] : 0U);
    if (lane_id() == 0) item_count = total;
  }
  __syncthreads();
  if (leader) team.items()[0] = item_at(team.number() * gridDim.x + blockIdx.x);

  for (int slot = 0;; slot ^= 1) {
    team.barrier();  // the item is there, and every warp is done with the last one's queries
    const WorkItem& item = team.items()[slot];
    const int columns = uniform(columns_for(item.queries, RESIDENT));
    if (columns == 0) return;
    const uint32_t ticket = leader ? atomicAdd(&job.work.counters->tickets[kPass], 1U) : 0;
    scan(item, columns, [&](auto stage) {
      const WorkItem next = leader ? item_at(job.shape.teams() * gridDim.x + ticket) : WorkItem{};
      stage();
      if (leader) team.items()[slot ^ 1] = next;
      __syncwarp();
      team.barrier();
    });
  }
}

// By a block: bounds the `keep` least of the minima that were sampled for a query with these
// probes. The count is lower if there are not so many.
template <class Job>
__device__ Bound<uint32_t> bound_minima(const Job& job, uint32_t query, uint32_t probes,
                                        uint32_t keep) {
  const int per_list = job.parts * job.shape.minima();
  const int fours = min(probes, job.sampled_lists + 0U) * per_list / 4;
  const auto* minima =
      reinterpret_cast<const float4*>(job.minima + size_t{query} * job.sampled_lists * per_list);
  const auto each_key = [&](auto visit) {
    for (int i = threadIdx.x; i < fours; i += blockDim.x) {
      const float4 four = minima[i];
      for (const float least : {four.x, four.y, four.z, four.w}) {
        if (least < INFINITY) visit(to_key(least));
      }
    }
  };
  return block_bound<uint32_t>(each_key, keep, keep + keep / 16);
}

// Calls run(width, epilogue) with the least compiled width that holds `columns`.
template <Pass PASS, bool SCALED = false, class Job, class Run>
__device__ __forceinline__ void with_epilogue(const Job& job, const Team& team,
                                              const WorkItem& item, int columns, Run run) {
  with_width<widest(PASS, SCALED)>(columns, [&](auto width) {
    using Epilogue =
        std::conditional_t<PASS == Pass::sample, MinimaEpilogue<Job, decltype(width)::value>,
                           ThresholdEpilogue<Job, SCALED>>;
    run(width, Epilogue(job, team, item));
  });
}

}  // namespace gpuann::cuda
