#include "cuda/filter/predicate_index.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "cuda/device/ptx.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/filter/predicates.hpp"
#include "cuda/runtime/launch.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

using Level = PredicateIndex::Level;
using Entry = PredicateIndex::Entry;

constexpr uint32_t kNoEntry = UINT32_MAX;
constexpr size_t kMostPredicates = 16384;
constexpr size_t kMostEntries = 2 * kMostPredicates;
constexpr uint32_t kMostIntervals = 1024;  // a clause with more is entered by its hull

// Of each row in one pass, which cannot be cancelled.
constexpr double kMostTests = 256;

// Shifts are even. A cell is then at most four times too wide, and the levels are half as many.
constexpr int kShiftStep = 2;
constexpr size_t kMostLevels = kMaxAttributes * Level::kOneCell / kShiftStep + 1;

size_t most_entries(const PredicateTable& table, size_t predicates) {
  return std::min(2 * (predicates + table.interval_count), kMostEntries);
}

// There are never fewer than levels, since each of those has an entry.
size_t buckets_for(size_t entries) { return std::bit_ceil(2 * entries); }

// One cell has another bucket at each level, so an entry need not name its level.
constexpr uint32_t bucket_of(int64_t cell, uint32_t level, uint32_t buckets) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const auto hash = static_cast<uint32_t>(static_cast<uint64_t>(cell) * kGoldenRatio >> 32);
  return (static_cast<uint32_t>(uint64_t{hash} * buckets >> 32) + level) & (buckets - 1);
}

constexpr int64_t cell_of(int64_t value, const Level& level) {
  return level.shift < Level::kOneCell ? value >> level.shift : 0;
}

// Low is above high if they have no value in common.
Interval within(const Interval& interval, const Interval& range) {
  return {std::max(interval.low, range.low), std::min(interval.high, range.high)};
}

uint64_t width_of(const Interval& interval) {
  if (interval.low > interval.high) return 0;
  return static_cast<uint64_t>(interval.high) - static_cast<uint64_t>(interval.low);
}

// ---- The pass over the rows

constexpr int kThreads = 512;
constexpr int kBlocksOfMultiprocessor = 3;
constexpr uint32_t kEntriesOfWarp = 8;  // of the directory, at a time
constexpr uint32_t kMostSharedCounters = 8192;

struct Job {
  Pages pages;
  uint32_t directory_entries;
  PredicateIndex::View index;
  bool skips_copies;    // the second of each row
  bool is_dense;        // many rows will find a cell
  bool by_block;        // a block first counts its rows in shared memory, and adds them at once
  uint32_t* counters;   // [number]
  uint32_t* positions;  // null if it only counts
  uint32_t* noted = nullptr;
};

// Calls visit(number) for each predicate that a row passes, unless it is a copy that does not
// count. `value` is that of the first level. Nothing else of the row is read until a cell is found.
template <class Visit>
__device__ __forceinline__ void look_up(const Job& job, const uint32_t* code, int64_t value,
                                        Visit visit) {
  const PredicateIndex::View& index = job.index;
  const PageLayout& layout = job.pages.layout;
  for (uint32_t i = 0; i < index.level_count; ++i) {
    const Level level = index.levels[i];
    const int64_t cell = cell_of(i == 0 ? value : layout.value(code, level.attribute), level);
    for (uint32_t at = index.buckets[bucket_of(cell, i, index.bucket_count)]; at != kNoEntry;) {
      const Entry entry = index.entries[at];
      at = entry.next;
      if (entry.cell != cell) continue;
      const uint32_t nulls = code[layout.nulls_at()];
      if (job.skips_copies && (code[layout.tag_at()] & PageLayout::kSecondCopy) != 0) return;
      const bool passes =
          entry.certain ? (nulls >> level.attribute & 1) == 0
                        : row_passes(index.table, index.predicates[entry.number], layout, code);
      if (passes) visit(entry.number);
    }
  }
}

// Calls visit(number, position) for each match among this block's rows. A few lanes find a page
// each, and then the warp takes those in turn, with two rows to a lane.
template <class Visit>
__device__ __forceinline__ void each_match(const Job& job, Visit visit) {
  static_assert(kPageRows == 64);
  const PageLayout& layout = job.pages.layout;
  const int attribute = job.index.levels[0].attribute;
  if (const std::span<const uint32_t> listed = job.index.listed; !listed.empty()) {
    for (size_t i = thread_item(); i < listed.size(); i += gridDim.x * kThreads) {
      const uint32_t position = listed[i];
      const uint32_t entry = position / kPageRows;
      if ((job.pages.allowed_rows(entry) >> position % kPageRows & 1) == 0) continue;
      const uint32_t* const code = job.pages.codes(entry) + position % kPageRows;
      look_up(job, code, layout.value(code, attribute),
              [&](uint32_t number) { visit(number, position); });
    }
    return;
  }
  const int start = job.skips_copies ? layout.tag_at() : layout.nulls_at();
  for (uint32_t first = warp_item() * kEntriesOfWarp; first < job.directory_entries;
       first += gridDim.x * warp_count() * kEntriesOfWarp) {
    const uint32_t entry = first + lane_id();
    const bool finds = lane_id() < kEntriesOfWarp && entry < job.directory_entries;
    const uint64_t my_rows = finds ? job.pages.findable_rows(entry) : 0;
    const uint32_t* const my_page = my_rows != 0 ? job.pages.codes(entry) : nullptr;
    if (my_rows != 0)
      prefetch_to_l2(my_page + layout.value_at(attribute), kPageRows * sizeof(int64_t));
    if (my_rows != 0 && job.is_dense)
      prefetch_to_l2(my_page + start, (layout.value_at(0) - start) * sizeof(uint32_t));
    for (unsigned lanes = __ballot_sync(kAllLanes, my_rows != 0); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const uint64_t rows = __shfl_sync(kAllLanes, my_rows, lane) >> lane_id();
      const uint32_t* const code =
          reinterpret_cast<const uint32_t*>(
              __shfl_sync(kAllLanes, reinterpret_cast<unsigned long long>(my_page), lane)) +
          lane_id();
      uint32_t tags[2];
      int64_t values[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        tags[half] = job.is_dense && job.skips_copies ? code[32 * half + layout.tag_at()] : 0;
        values[half] = layout.value(code + 32 * half, attribute);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if ((rows >> 32 * half & 1) == 0 || (tags[half] & PageLayout::kSecondCopy) != 0) continue;
        const uint32_t position = (first + lane) * kPageRows + 32 * half + lane_id();
        look_up(job, code + 32 * half, values[half],
                [&](uint32_t number) { visit(number, position); });
      }
    }
  }
}

// For one predicate. `own` has room for kMostNotedRows positions.
__device__ void count_and_note(const Job& job, uint32_t* own) {
  __shared__ uint32_t count;
  __shared__ uint32_t start;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  each_match(job, [&](uint32_t, uint32_t position) {
    if (const uint32_t at = atomicAdd(&count, 1U); at < kMostNotedRows) own[at] = position;
  });
  __syncthreads();
  if (count == 0) return;
  if (threadIdx.x == 0) start = atomicAdd(job.counters, count);
  __syncthreads();
  if (start + count > kMostNotedRows) return;
  for (uint32_t i = threadIdx.x; i < count; i += kThreads) job.noted[start + i] = own[i];
}

__global__ void __launch_bounds__(kThreads, kBlocksOfMultiprocessor)
    match_rows(const __grid_constant__ Job job) {
  pdl_wait();
  uint32_t* const own = dynamic_shared<uint32_t>();
  if (job.noted != nullptr) return count_and_note(job, own);
  if (job.by_block) {
    for (uint32_t i = threadIdx.x; i < job.index.predicate_count; i += kThreads) own[i] = 0;
    __syncthreads();
    each_match(job, [&](uint32_t number, uint32_t) { atomicAdd(own + number, 1U); });
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < job.index.predicate_count; i += kThreads) {
      if (own[i] != 0) own[i] = atomicAdd(job.counters + i, own[i]);
    }
    if (job.positions == nullptr) return;
    __syncthreads();
  }
  each_match(job, [&](uint32_t number, uint32_t position) {
    const uint32_t at =
        job.by_block ? atomicAdd(own + number, 1U) : atomicAdd(job.counters + number, 1U);
    if (job.positions != nullptr) job.positions[at] = position;
  });
}

void launch_matching(const Workspace& workspace, Job job) {
  if (job.index.level_count == 0) return;
  job.by_block = job.by_block && job.index.predicate_count <= kMostSharedCounters;
  const size_t threads = job.index.listed.empty() ? job.directory_entries * (32 / kEntriesOfWarp)
                                                  : job.index.listed.size();
  const unsigned blocks =
      std::min<size_t>(ceil_div(threads, size_t{kThreads}),
                       kBlocksOfMultiprocessor * workspace.gpu().multiprocessors());
  const size_t words = job.noted != nullptr ? kMostNotedRows
                       : job.by_block       ? job.index.predicate_count
                                            : 0;
  launch_pdl(match_rows, {blocks, kThreads, words * sizeof(uint32_t)}, workspace, job);
}

}  // namespace

size_t PredicateIndex::capacity(const PredicateTable& table, size_t most) {
  return std::min({most, size_t{table.count}, kMostPredicates});
}

size_t PredicateIndex::upload_bytes(const PredicateTable& table, size_t most) {
  const size_t predicates = capacity(table, most);
  const size_t entries = most_entries(table, predicates);
  return Upload::room_for<uint32_t>(predicates) + Upload::room_for<Level>(kMostLevels) +
         Upload::room_for<uint32_t>(buckets_for(entries)) + Upload::room_for<Entry>(entries);
}

PredicateIndex::PredicateIndex(const PredicateTable& table, const ValueRanges& ranges, size_t most)
    : table_(table),
      ranges_(ranges),
      most_predicates_(capacity(table, most)),
      most_entries_(most_entries(table, most_predicates_)) {
  predicates_.reserve(most_predicates_);
  entries_.reserve(most_predicates_);
}

std::span<const Interval> PredicateIndex::intervals_of(const Clause& clause) const {
  if (clause.intervals == 0 || clause.intervals > kMostIntervals) return {&clause.hull, 1};
  return {table_.intervals + clause.first_interval, clause.intervals};
}

// Tenants come by the thousand, and the GPU waits while they are added.
bool PredicateIndex::add_equality(uint32_t predicate, const Clause& clause) {
  if (entries_.size() == most_entries_) return false;
  const Level level{clause.attribute, 0};
  const auto at = static_cast<uint32_t>(std::ranges::find(levels_, level) - levels_.begin());
  if (at == levels_.size()) levels_.push_back(level);
  entries_.push_back({clause.hull.low, static_cast<uint32_t>(size()), true, at});
  predicates_.push_back(predicate);
  return true;
}

bool PredicateIndex::add(uint32_t predicate) {
  static constexpr Interval kAnyValue{INT64_MIN, INT64_MAX};
  const std::span<const Clause> clauses = table_.clauses_of(predicate);
  if (size() == most_predicates_ || tests_ > kMostTests) return false;
  if (clauses.size() == 1 && clauses[0].is_equality()) return add_equality(predicate, clauses[0]);
  Level level{0, Level::kOneCell};
  std::span<const Interval> intervals(&kAnyValue, 1);
  Interval range = kAnyValue;
  for (const Clause& clause : clauses) {
    if (clause.null_passes) continue;
    const Interval& held = ranges_[clause.attribute];
    if (const Interval hull = within(clause.hull, held); hull.low > hull.high) {
      intervals = {};
      break;
    }
    uint64_t widest = 0;
    for (const Interval& each : intervals_of(clause))
      widest = std::max(widest, width_of(within(each, held)));
    const int shift = round_up(static_cast<int>(std::bit_width(widest)), kShiftStep);
    if (shift >= level.shift) continue;
    level = {clause.attribute, shift};
    intervals = intervals_of(clause);
    range = held;
  }
  if (entries_.size() + 2 * intervals.size() > most_entries_) return false;

  const auto number = static_cast<uint32_t>(size());
  predicates_.push_back(predicate);
  const auto at = static_cast<uint32_t>(std::ranges::find(levels_, level) - levels_.begin());
  const bool certain =
      clauses.size() == 1 && level.shift == 0 && clauses[0].intervals <= kMostIntervals;
  const size_t first = entries_.size();
  for (const Interval& whole : intervals) {
    const Interval each = within(whole, range);
    if (each.low > each.high) continue;
    for (const int64_t cell : {cell_of(each.low, level), cell_of(each.high, level)}) {
      if (entries_.size() == first || entries_.back().cell != cell)
        entries_.push_back({cell, number, certain, at});
    }
  }
  if (entries_.size() == first) return true;
  if (at == levels_.size()) levels_.push_back(level);
  if (certain) return true;
  is_certain_ = false;
  const uint64_t cells = width_of({cell_of(range.low, level), cell_of(range.high, level)});
  tests_ += static_cast<double>(entries_.size() - first) / (static_cast<double>(cells) + 1);
  return true;
}

PredicateIndex::View PredicateIndex::move_to(Upload& upload, const PredicateTable& on_gpu) {
  std::vector<uint32_t> buckets(buckets_for(entries_.size()), kNoEntry);
  const auto bucket_count = static_cast<uint32_t>(buckets.size());
  for (uint32_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    entry.next = std::exchange(buckets[bucket_of(entry.cell, entry.next, bucket_count)], i);
  }
  const View view{on_gpu,
                  upload.add(predicates_),
                  upload.add(levels_),
                  upload.add(buckets),
                  upload.add(entries_),
                  static_cast<uint32_t>(size()),
                  static_cast<uint32_t>(levels_.size()),
                  bucket_count,
                  std::exchange(is_certain_, true)};
  predicates_.clear();
  levels_.clear();
  entries_.clear();
  tests_ = 0;
  return view;
}

void count_matches(const Workspace& workspace, const SearchedLists& lists,
                   const PredicateIndex::View& index, uint32_t* counts, uint32_t* noted) {
  const bool is_dense = index.predicate_count > tuning::kMostSparseEqualities || !index.is_certain;
  launch_matching(workspace, {lists.pages, lists.entries, index, lists.pages.layout.copies == 2,
                              is_dense, true, counts, nullptr, noted});
}

void gather_matches(const Workspace& workspace, const SearchedLists& lists,
                    const PredicateIndex::View& index, bool all_copies, size_t total,
                    uint32_t* starts, uint32_t* positions) {
  const bool is_dense = total > tuning::kMostRowsGatheredSingly;
  launch_matching(workspace,
                  {lists.pages, lists.entries, index, lists.pages.layout.copies == 2 && !all_copies,
                   is_dense, is_dense, starts, positions});
}

}  // namespace gpuann::cuda
