#include "cuda/search/grouped_search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "cuda/flat/direct_scan.cuh"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// ---- Selecting
//
// A block takes a query. Where its keys are only lower bounds, it takes the best k by those and
// scores them exactly. No row whose bound is above the worst of them can be a hit, so it scores the
// few that are left, and sorts them all. If they are too many to hold, their exact keys replace
// their bounds, and it selects again.

constexpr int kMostThreads = 256;

struct Job {
  Pages pages;
  Groups groups;
  Queries queries;  // if these have values, the keys are bounds
  uint32_t keep;
  uint32_t room;
  Candidate* spill;
};

// Positions are indexes into Groups::positions.
struct GroupedRow {
  DenseSource::Row dense;
  uint32_t last = kNoKey;  // once known: the hits are among the keys up to this, which are exact

  template <class Visit>
  __device__ void each_minimum(uint32_t keep, Visit visit) const {
    if (last == kNoKey) return dense.each_minimum(keep, visit);
    for (uint32_t i = threadIdx.x; i < keep; i += blockDim.x) visit(last);
  }

  template <class Visit>
  __device__ void each_under(uint32_t limit, Visit visit) const {
    dense.each_under(min(limit, last), visit);
  }
};

// By one warp. Each of its first kDirectGroup lanes names a row, and gets its key; those from
// `count` on repeat the last.
__device__ __noinline__ uint32_t exact_key(const Job& job, uint32_t query, uint32_t row,
                                           int count) {
  const GatheredGroup rows{
      reinterpret_cast<unsigned long long>(job.pages.vector(job.groups.positions[row])),
      kDirectGroup};
  const int vector_bytes = job.pages.layout.vector_bytes;
  if (vector_bytes >= 32 && lane_id() < count)
    prefetch_to_l2(reinterpret_cast<const void*>(round_up(rows.mine, 16ULL)),
                   vector_bytes / 16 * 16 - 16);
  const float* const values[] = {job.queries[query]};
  const auto sum = [&]<class Vector>(std::type_identity<Vector>) {
    return job.queries.inner_product
               ? sum_group<Vector, true>(rows, values, job.queries.dimension)
               : sum_group<Vector, false>(rows, values, job.queries.dimension);
  };
  const VectorType type = job.pages.layout.vector_type;
  const float score = type == VectorType::f16  ? sum(std::type_identity<HalfVector>{})
                      : type == VectorType::i8 ? sum(std::type_identity<ByteVector>{})
                                               : sum(std::type_identity<FloatVector>{});
  return to_key(__shfl_sync(kAllLanes, score, lane_id() * (32 / kDirectGroup)));
}

// By one warp: makes exact the keys of a run that are no more than `last`.
__device__ void score_doubtful(const Job& job, uint32_t query, uint32_t* keys, uint32_t first_row,
                               uint32_t last) {
  for (unsigned left = __ballot_sync(kAllLanes, keys[lane_id()] <= last); left != 0;) {
    const int count = min(__popc(left), int{kDirectGroup});
    const uint32_t mine = __fns(left, 0, min(lane_id(), count - 1) + 1);
    const uint32_t key = exact_key(job, query, first_row + mine, count);
    if (lane_id() < count) keys[mine] = key;
    left &= ~__reduce_or_sync(kAllLanes, 1U << mine);
  }
}

// By the block: makes the keys of some hits exact.
__device__ void score_hits(const Job& job, uint32_t query, Candidate* hits, uint32_t count) {
  for (uint32_t first = warp_id() * kDirectGroup; first < count;
       first += warp_count() * kDirectGroup) {
    const uint32_t mine = first + lane_id() % kDirectGroup;
    const uint32_t key = exact_key(job, query, hits[min(mine, count - 1)].position,
                                   min(count - first, kDirectGroup + 0));
    if (lane_id() < kDirectGroup && mine < count) hits[mine].key = key;
  }
  __syncthreads();
}

// By the block, given the best `count` by their bounds. Either it leaves the best by their exact
// scores in their place, and gives kNoKey, or it gives GroupedRow::last.
__device__ uint32_t settle(const Job& job, uint32_t query, const DenseSource::Row& row,
                           uint32_t* keys, Candidate* hits, uint32_t count) {
  __shared__ uint32_t collected;
  if (threadIdx.x == 0) collected = count;
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x)
    keys[hits[i].position - row.first_position] = kNoKey;  // lest it be scored twice
  score_hits(job, query, hits, count);
  uint32_t last = 0;
  for (uint32_t i = lane_id(); i < count; i += 32) last = max(last, hits[i].key);
  last = min(warp_max(last), kLastKey);

  row.each_under(last, [&](uint32_t key, uint32_t position) {
    if (const uint32_t at = atomicAdd(&collected, 1U); at < job.room) hits[at] = {key, position};
  });
  __syncthreads();
  if (const uint32_t all = collected; all <= job.room) {
    score_hits(job, query, hits + count, all - count);
    const NoRescorer rows{job.pages, job.groups.positions};
    block_sort_distinct(hits, all, [&](const Candidate& a, const Candidate& b) {
      if (a.key != b.key || a.position == b.position) return a.key < b.key;
      return rows.id(a.position) < rows.id(b.position);
    });
    return kNoKey;
  }

  for (uint32_t first = warp_id(); first < row.groups; first += blockDim.x) {
    const uint32_t mine = first + lane_id() * warp_count();
    for (unsigned lanes = __ballot_sync(kAllLanes, mine < row.groups && row.minima[mine] <= last);
         lanes != 0; lanes &= lanes - 1) {
      const uint32_t start = (first + (__ffs(lanes) - 1) * warp_count()) * Group::kRun;
      score_doubtful(job, query, keys + start, row.first_position + start, last);
    }
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x)
    keys[hits[i].position - row.first_position] = hits[i].key;
  __syncthreads();
  return last;
}

__global__ void __launch_bounds__(kMostThreads, 3)
    select_in_groups(const __grid_constant__ Job job,
                     const __grid_constant__ Destination destination) {
  pdl_wait();
  const Groups& groups = job.groups;
  const uint32_t query = groups.queries[blockIdx.x];
  const Group group = groups.each[groups.of_slots[blockIdx.x]];
  Candidate* const hits = block_hits(job.spill, job.room);
  uint32_t count = 0;
  if (group.rows != 0 && destination.skipped[query] == 0) {
    const uint32_t first_key = group.first_key_of(blockIdx.x);
    const DenseKeys keys{.keys = groups.keys + first_key,
                         .minima = groups.minima + first_key / Group::kRun,
                         .group = Group::kRun,
                         .length = group.runs() * Group::kRun,
                         .first_position = group.first_row};
    GroupedRow row{DenseSource{keys}.row(0, query)};
    const NoRescorer rescorer{job.pages, groups.positions};
#pragma unroll 1
    for (bool exact = job.queries.values == nullptr;; exact = true) {
      BlockTopK best(row, rescorer, query, job.keep, hits, job.room);
      best.find(false);
      count = best.count();
      if (exact) break;
      row.last = settle(job, query, row.dense, keys.keys, hits, count);
      if (row.last == kNoKey) break;
    }
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x)
      hits[i].position = groups.positions[hits[i].position];
  }
  write_hits(NoRescorer{job.pages}, destination, query, hits, count, job.keep);
}

// ---- Planning

// Codes differ between the copies of a row, so without vectors both are scored.
int copies_scored(const PageLayout& layout) { return layout.vector_bytes == 0 ? layout.copies : 1; }

size_t keys_for(const PageLayout& layout, double passing_rows) {
  return round_up(static_cast<size_t>(passing_rows) * copies_scored(layout), Group::kRun);
}

size_t most_keys(const Gpu& gpu) {
  return std::min(gpu.scratch_cap() / 4, tuning::kScanScoreBytes) / sizeof(uint32_t);
}

size_t most_positions(const Gpu& gpu) { return most_keys(gpu) / 2 / Group::kRun * Group::kRun; }

struct SortedQueries {
  SortedQueries(std::span<const uint32_t> predicates, size_t distinct)
      : order(predicates.size()), ends(distinct + 1) {
    if (distinct == 1) {
      std::iota(order.begin(), order.end(), 0U);
      ends[0] = static_cast<uint32_t>(order.size());
      return;
    }
    for (const uint32_t predicate : predicates) ++ends[predicate + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (uint32_t query = 0; query < order.size(); ++query)
      order[ends[predicates[query]]++] = query;
  }

  std::vector<uint32_t> order;  // their numbers, by predicate
  std::vector<uint32_t> ends;   // [predicate]: of its queries among those
};

size_t wave_bytes(const PredicateTable& table, size_t queries) {
  const size_t groups = PredicateIndex::capacity(table, queries);
  return Upload::room_for<Group>(groups) + Upload::room_for<uint32_t>(groups) +
         2 * Upload::room_for<uint32_t>(queries);
}

}  // namespace

struct GroupedSearch::Wave {
  PredicateIndex index;  // whose numbers are those of the groups
  std::span<const uint32_t> queries{};
  std::vector<Group> groups{};
  std::vector<uint32_t> of_slots{};
  uint32_t blocks = 0;
  uint32_t rows = 0;
  uint32_t keys = 0;
};

uint32_t GroupedSearch::most_rows(const Gpu& gpu, const PageLayout& layout) {
  return most_positions(gpu) / copies_scored(layout);
}

GroupedSearch::GroupedSearch(Arena& arena, const Gpu& gpu, const GpuModel& model,
                             const Search& search, size_t queries)
    : model_(model),
      matches_(GpuMatches::of(search)),
      table_(*search.where.table),
      pages_(matches_.lists().pages),
      queries_(queries),
      longest_(std::min(keys_for(pages_.layout, matches_.largest_count()), most_positions(gpu))),
      key_room_(
          std::clamp(queries * keys_for(pages_.layout, search.where.rows_per_query + Group::kRun),
                     longest_, most_keys(gpu))),
      position_room_(std::min({key_room_, table_.count * longest_, most_positions(gpu)})),
      keys_(arena.take<uint32_t>(key_room_)),
      minima_(arena.take<uint32_t>(key_room_ / Group::kRun)),
      positions_(arena.take<uint32_t>(position_room_)),
      upload_(arena, matches_.index_bytes(queries) +
                         Upload::room_for<uint32_t>(matches_.positions().size()) +
                         wave_bytes(table_, queries)),
      topk_(arena, queries, search.results.k * copies_scored(pages_.layout)) {
  if (pages_.layout.vector_bytes != 0) {
    vectors_.emplace(arena, pages_, queries);
    return;
  }
  codec_scratch_ = arena.take<float>(queries * model.host.ivf->dimension);
  if (pages_.layout.copies == 2)
    distinct_.emplace(arena, Search{.results = search.results}, matches_.lists(), queries);
}

void GroupedSearch::run(Workspace& workspace, const RowPreparer::Prepared& prepared,
                        std::span<const uint32_t> predicates,
                        const Destination& destination) const {
  const auto [order, ends] = SortedQueries(predicates, table_.count);
  const std::span<const uint32_t> counts = matches_.counts();
  for (size_t next = 0; next < order.size();) {
    if (next > 0) {
      workspace.wait();  // for the upload
      workspace.checkpoint();
    }
    Wave wave{matches_.new_index(queries_)};
    wave.groups.reserve(PredicateIndex::capacity(table_, queries_));
    wave.of_slots.reserve(order.size() - next);
    const size_t first = next;
    while (next < order.size()) {
      const uint32_t predicate = predicates[order[next]];
      Group group{.first_block = wave.blocks,
                  .first_row = wave.rows,
                  .rows = counts[predicate] * copies_scored(pages_.layout),
                  .first_slot = static_cast<uint32_t>(next - first),
                  .first_key = wave.keys};
      const uint32_t keys = group.runs() * Group::kRun;
      const auto room = static_cast<uint32_t>(key_room_ - wave.keys);
      if (keys > room || wave.rows + size_t{group.rows} > position_room_) break;
      if (!wave.index.add(predicate)) break;
      group.slots = ends[predicate] - static_cast<uint32_t>(next);
      if (size_t{group.slots} * keys > room) group.slots = room / keys;
      next += group.slots;
      wave.of_slots.insert(wave.of_slots.end(), group.slots, wave.groups.size());
      wave.keys += group.slots * keys;
      wave.blocks += vectors_ ? GroupedScan::blocks_for(group) : group.slots * group.runs();
      wave.rows += group.rows;
      wave.groups.push_back(group);
    }
    wave.queries = std::span(order).subspan(first, next - first);
    run_wave(workspace, prepared, wave, destination);
  }
}

void GroupedSearch::run_wave(Workspace& workspace, const RowPreparer::Prepared& prepared,
                             Wave& wave, const Destination& destination) const {
  std::vector<uint32_t> first_rows(wave.groups.size());
  std::ranges::transform(wave.groups, first_rows.begin(), &Group::first_row);
  Upload upload = upload_;
  const PredicateIndex::View index = matches_.index_in(upload, wave.index);
  const bool is_gathered = vectors_ && !matches_.positions().empty();
  uint32_t* const starts = upload.add(first_rows);
  const auto slots = static_cast<int>(wave.queries.size());
  const Groups groups{.each = upload.add(wave.groups),
                      .count = static_cast<uint32_t>(wave.groups.size()),
                      .blocks = wave.blocks,
                      .queries = {.count = slots, .numbers = upload.add(wave.queries)},
                      .of_slots = upload.add(wave.of_slots),
                      .positions = is_gathered ? upload.add(matches_.positions()) : positions_,
                      .keys = keys_,
                      .minima = minima_};
  workspace.begin(Stage::coarse);
  upload.send(workspace);
  if (wave.rows != 0 && !is_gathered)
    gather_matches(workspace, matches_.lists(), index, !vectors_, wave.rows, starts, positions_);

  workspace.begin(Stage::scan);
  const bool inner_product = traits_of(model_.host.metric).inner_product;
  Job job{pages_, groups, {}, topk_.keep(), topk_.room(), topk_.spill()};
  if (vectors_) {
    job.queries = {prepared.stored, pages_.layout.vector_dimension, inner_product};
    vectors_->run(workspace, job.queries, groups);
  } else {
    model_.codec->scan_groups(workspace, pages_,
                              {prepared.coded, model_.host.ivf->dimension, inner_product}, groups,
                              codec_scratch_);
  }

  workspace.begin(Stage::select);
  const int64_t wanted =
      std::max(tuning::grouped_select_threads(wave.keys / Group::kRun / slots, topk_.keep()),
               tuning::select_threads(slots, topk_.keep(), workspace.gpu().multiprocessors()));
  const auto threads = static_cast<int>(std::min<int64_t>(round_up(wanted, 32), kMostThreads));
  launch_pdl(select_in_groups, topk_.grid(slots, threads), workspace, job,
             distinct_ ? Destination{.kept = distinct_->scanned(), .skipped = destination.skipped}
                       : destination);
  if (distinct_) distinct_->run(workspace, {}, groups.queries, {}, destination, nullptr);
}

double GroupedSearch::seconds(const Model& model, const SearchedLists& lists,
                              const Search& search) {
  using namespace tuning;
  const PageLayout& layout = lists.pages.layout;
  const auto queries = static_cast<double>(search.queries.count);
  const double sharing = std::min(search.where.queries_per_predicate, queries);
  const double groups = queries / sharing;
  const double rows = search.where.rows_per_query * copies_scored(layout);
  const auto k = static_cast<double>(search.results.k);
  const double planning = kSearchStartSeconds + GpuMatches::of(search).finding_seconds() +
                          k * kSecondsPerKept + groups * kSecondsPerGroup +
                          queries * kSecondsPerGroupedQuery;
  if (layout.vector_bytes == 0)
    return planning + queries * rows * grouped_code_seconds(model.ivf->dimension);
  const double vector_seconds =
      layout.vector_bytes * (lists.vectors_on_host ? kSecondsPerHostByte : kSecondsPerByte);
  const double reads =
      lists.vectors_on_host ? std::ceil(sharing / GroupedScan::kQueriesOfBlock) : 1;
  return planning +
         rows * std::max(groups * reads * vector_seconds,
                         queries * grouped_pair_seconds(layout.vector_bytes)) +
         queries * std::min(k, rows) * (kSecondsPerCandidate + vector_seconds);
}

}  // namespace gpuann::cuda
