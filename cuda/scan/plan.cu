#include "cuda/scan/plan.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// ---- Sorting the pairs, and writing the items

// A counting sort: count each list's pairs, reserve their runs, and scatter them.
struct Job {
  WorkItems::View view;
  const ListHead* heads;
  Candidates probes;
  const float* bases;
  ItemLimits limits;
  int queries;
  int lists;
  int usual_pages;  // few lists have more

  // Of the pair that this thread looks after.
  struct Probe {
    uint32_t query;
    uint32_t number;
    WorkItems::ListPairs* list;  // null if there is no such pair
  };

  __device__ Probe my_probe() const {
    const auto at = static_cast<uint32_t>(thread_item());
    const uint32_t query = at / probes.capacity;
    const uint32_t number = at % probes.capacity;
    const bool exists = query < static_cast<uint32_t>(queries) && number < probes.counts[query];
    return {query, number, exists ? view.lists + probes.items[at].position : nullptr};
  }
};

// One list cut into equal items for one pass.
struct ListSplit {
  int queries;
  int query_step;
  int page_step;
  int pieces;
  int cost_class;

  __device__ ListSplit(const Job& job, int list, int pass) {
    const bool sampling = pass == static_cast<int>(Pass::sample);
    const int pages = max(ceil_div(static_cast<int>(job.heads[list].rows), kPageRows), 1);
    const int most_queries = job.limits.most_queries[pass];
    const int most_pages = job.limits.most_pages[pass];
    queries = job.view.lists[list].sampled + (sampling ? 0 : job.view.lists[list].others);
    query_step = round_up(ceil_div(max(queries, 1), ceil_div(max(queries, 1), most_queries)), 16);
    // Sampling needs every part, even an empty one, since each has minima to fill.
    pieces = sampling ? job.limits.parts : ceil_div(pages, most_pages);
    page_step =
        min(round_up(ceil_div(pages, pieces), sampling ? 1 : job.limits.page_multiple), most_pages);
    if (!sampling) pieces = ceil_div(pages, page_step);

    const int costliest = min(most_pages, job.usual_pages) * (most_queries + tuning::kDecodingCost);
    const int cost = page_step * (query_step + tuning::kDecodingCost);
    cost_class = max(WorkItems::kClasses - 1 - cost * WorkItems::kClasses / costliest, 0);
  }

  __device__ int items() const { return pieces * ceil_div(queries, query_step); }
};

__global__ void clear_counts(const __grid_constant__ Job job) {
  pdl_wait();
  if (thread_item() == 0) *job.view.counters = {};
  if (thread_item() < job.lists) job.view.lists[thread_item()] = {};
}

__global__ void count_pairs(const __grid_constant__ Job job) {
  pdl_wait();
  const Job::Probe probe = job.my_probe();
  if (probe.list == nullptr) return;
  const bool sampled = probe.number < static_cast<uint32_t>(job.limits.sampled_lists);
  job.view.ranks[thread_item()] =
      atomicAdd(sampled ? &probe.list->sampled : &probe.list->others, 1U);
}

// A thread for each list reserves its runs of pairs and items; first in the block, then the block
// in the whole.
__global__ void reserve_runs(const __grid_constant__ Job job) {
  pdl_wait();
  __shared__ WorkItems::Counters block;
  constexpr int kCounters = sizeof block / sizeof(uint32_t);
  uint32_t* const counters = reinterpret_cast<uint32_t*>(&block);
  if (threadIdx.x < kCounters) counters[threadIdx.x] = 0;
  __syncthreads();

  const int list = thread_item();
  WorkItems::ListPairs pairs{};
  int classes[kPasses] = {};
  if (list < job.lists) {
    pairs = job.view.lists[list];
    pairs.first = atomicAdd(&block.pairs, round_up(pairs.sampled + pairs.others, kGroupPairs));
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const ListSplit split(job, list, pass);
      classes[pass] = split.cost_class;
      pairs.first_item[pass] = atomicAdd(&block.classes[pass][classes[pass]], split.items() + 0U);
    }
  }
  __syncthreads();
  if (threadIdx.x < kCounters) {
    uint32_t* const whole = reinterpret_cast<uint32_t*>(job.view.counters);
    counters[threadIdx.x] = atomicAdd(whole + threadIdx.x, counters[threadIdx.x]);
  }
  __syncthreads();

  if (list >= job.lists) return;
  pairs.first += block.pairs;
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass)
    pairs.first_item[pass] += block.classes[pass][classes[pass]];
  job.view.lists[list] = pairs;
}

__device__ void write_items(const Job& job, uint32_t list, int pass) {
  const ListSplit split(job, list, pass);
  const ListHead head = job.heads[list];
  const WorkItems::ListPairs& pairs = job.view.lists[list];
  WorkItem* item = job.view.items[pass] + pairs.first_item[pass];
  for (int costlier = 0; costlier < split.cost_class; ++costlier)
    item += job.view.counters->classes[pass][costlier];
  for (int query = 0; query < split.queries; query += split.query_step) {
    for (uint32_t piece = 0; piece < static_cast<uint32_t>(split.pieces); ++piece) {
      const uint32_t page = piece * split.page_step;
      const uint32_t rows = head.rows - min(head.rows, page * kPageRows);
      *item++ = {head.first + page,
                 pairs.first + query,
                 list,
                 static_cast<uint32_t>(min(split.query_step, split.queries - query)),
                 min(rows, static_cast<uint32_t>(split.page_step * kPageRows)),
                 piece};
    }
  }
}

// A thread for each pair puts it in its place, and one for each list and pass writes the items.
__global__ void scatter(const __grid_constant__ Job job) {
  pdl_wait();
  if (const Job::Probe probe = job.my_probe(); probe.list != nullptr) {
    const bool sampled = probe.number < static_cast<uint32_t>(job.limits.sampled_lists);
    const uint32_t first = probe.list->first + (sampled ? 0 : probe.list->sampled);
    const uint32_t place = first + job.view.ranks[thread_item()];
    job.view.pairs[place] = {probe.query, probe.number};
    if (job.bases != nullptr) job.view.bases[place] = job.bases[thread_item()];
    if (place % kGroupPairs == 0)
      job.view.group_lists[place / kGroupPairs] = probe.list - job.view.lists;
  }
  if (thread_item() < kPasses * job.lists)
    write_items(job, thread_item() % job.lists, thread_item() / job.lists);
}

// ---- Fitting a pass into shared memory

constexpr int kMostStages = 6;

bool fits(const ScanShape& shape, size_t shared_bytes) {
  constexpr size_t kStaticBytes = 128;
  return shape.shared_bytes() + kStaticBytes <= shared_bytes;
}

// Both complete a shape for its number of queries, if they can.
bool fit_held(ScanShape& shape, size_t shared_bytes) {
  for (shape.warpgroups = 1; shape.warpgroups <= ScanShape::kWarps / 4; shape.warpgroups *= 2) {
    // Each thread of a team stages one query at the most.
    if (shape.queries <= 32 * shape.team_warps() && fits(shape, shared_bytes)) return true;
  }
  return false;
}

bool fit_streamed(ScanShape& shape, size_t shared_bytes) {
  shape.warpgroups = ScanShape::kWarps / 4;
  for (shape.stages = kMostStages; shape.stages >= 2; --shape.stages) {
    if (fits(shape, shared_bytes)) return true;
  }
  return false;
}

}  // namespace

size_t WorkItems::most_groups(const CodeSearch& search) {
  const int64_t pairs = search.queries * search.probes;
  return (pairs + (kGroupPairs - 1) * std::min(pairs, search.lists.statistics.lists)) / kGroupPairs;
}

WorkItems::WorkItems(Arena& arena, const CodeSearch& search, const ItemLimits& limits,
                     bool has_bases)
    : lists_(search.lists), limits_(limits) {
  const ListStatistics& all = lists_.statistics;
  const int64_t pairs = search.queries * search.probes;
  const auto query_runs = [&](int64_t among, Pass pass) {
    return among / limits.most_queries[static_cast<int>(pass)] + std::min(among, all.lists);
  };
  // Either every run of queries is on the longest list, or every list has every query.
  const int gather = static_cast<int>(Pass::gather);
  const int64_t gathering = std::min(
      query_runs(pairs, Pass::gather) * (all.longest_pages / limits.most_pages[gather] + 1),
      ceil_div(search.queries, limits.most_queries[gather]) *
          (all.pages / limits.most_pages[gather] + all.lists));

  view_.counters = arena.take<Counters>(1);
  view_.lists = arena.take<ListPairs>(all.lists);
  view_.ranks = arena.take<uint32_t>(pairs);
  view_.pairs = arena.take<Pair>(most_groups(search) * kGroupPairs);
  if (has_bases) view_.bases = arena.take<float>(most_groups(search) * kGroupPairs);
  view_.group_lists = arena.take<uint32_t>(most_groups(search));
  view_.items[static_cast<int>(Pass::sample)] = arena.take<WorkItem>(
      query_runs(search.queries * limits.sampled_lists, Pass::sample) * limits.parts);
  view_.items[gather] = arena.take<WorkItem>(gathering);
}

void WorkItems::make(const Workspace& workspace, const ProbedQueries& input, int count,
                     const float* bases) const {
  const ListStatistics& all = lists_.statistics;
  const Job job{view_,
                lists_.pages.heads,
                input.probes,
                bases,
                limits_,
                count,
                static_cast<int>(all.lists),
                static_cast<int>(1 + 2 * all.typical_rows() / kPageRows)};
  const int64_t pairs = int64_t{count} * input.probes.capacity;
  launch_pdl(clear_counts, thread_each(all.lists), workspace, job);
  launch_pdl(count_pairs, thread_each(pairs), workspace, job);
  launch_pdl(reserve_runs, thread_each(all.lists), workspace, job);
  launch_pdl(scatter, thread_each(std::max(pairs, kPasses * all.lists)), workspace, job);
}

bool ScanShape::can_hold(const DecoderShape& decoder, size_t shared_bytes) {
  ScanShape shape{.queries = tuning::kFewestHeldQueries,
                  .depth = decoder.depth,
                  .table_bytes = decoder.table_bytes,
                  .pass = Pass::gather,
                  .scaled = decoder.scaled};
  return fit_held(shape, shared_bytes);
}

ScanShape ScanShape::fit(const DecoderShape& decoder, size_t shared_bytes, double queries,
                         Pass pass) {
  ScanShape shape{.depth = decoder.depth,
                  .table_bytes = decoder.table_bytes,
                  .pass = pass,
                  .scaled = decoder.scaled};
  const int most = decoder.resident && pass == Pass::gather ? kMostResidentQueries
                                                            : widest(pass, decoder.scaled);
  shape.queries =
      columns_for(static_cast<int>(std::clamp<double>(queries, 1, most)), decoder.resident);
  const auto complete = decoder.streamed ? fit_streamed : fit_held;
  while (!complete(shape, shared_bytes) && shape.queries > 16)
    shape.queries = narrower(shape.queries);
  shape.offsets = {shape.common_bytes(), static_cast<uint32_t>(shape.team_bytes()),
                   static_cast<uint32_t>(shape.query_bytes())};
  return shape;
}

ScanPlan::ScanPlan(const CodeSearch& search, const DecoderShape& decoder) {
  const ListStatistics& all = search.lists.statistics;
  const double list_rows = std::max(all.typical_rows(), 1.0);
  const double lists_in_use = std::max(static_cast<double>(all.rows) / list_rows, 1.0);
  const auto shape_for = [&](int probes, Pass pass) {
    const double crowd = search.queries * std::min(tuning::kCrowding * probes / lists_in_use, 1.0);
    return ScanShape::fit(decoder, search.gpu.shared_bytes(), crowd, pass);
  };
  const auto whole = [](double value, int least, int most) {
    return static_cast<int>(std::clamp<double>(std::ceil(value), least, most));
  };

  const double minima = static_cast<double>(tuning::kMinimaPerHit) * search.keep;
  const double share = search.lists.allowed_share;
  const double rows = std::max(tuning::sample_rows(search.keep, search.rows_probed() / share,
                                                   search.queries / lists_in_use, decoder.depth),
                               2 * minima / share);
  const int most_lists = std::min(search.probes, Pair::kMostSampled);
  const double lists_for_minima = std::min(minima / kPageRows, 2 * rows / list_rows);
  limits.sampled_lists = whole(std::max(rows / list_rows, lists_for_minima),
                               std::min(tuning::kLeastSampledLists, most_lists), most_lists);
  sample = shape_for(limits.sampled_lists, Pass::sample);
  // The rows that a filter allows may lie anywhere in a list.
  const double least_rows = share < tuning::kLeastEvenShare ? 1.5 * list_rows : 0;
  const double pages = std::max(rows / limits.sampled_lists, least_rows) / kPageRows;  // of each
  const int most_iterations = ScanShape::kMostIterations;
  limits.parts = whole(std::max(minima / limits.sampled_lists / sample.minima(),
                                pages / sample.warpgroups / most_iterations),
                       1, 255);
  const int sample_iterations = whole(pages / limits.parts / sample.warpgroups, 1, most_iterations);

  gather = shape_for(search.probes, Pass::gather);
  const double pairs = static_cast<double>(search.queries) * search.probes;
  const double visits = std::max(std::min(pairs, lists_in_use), pairs / gather.queries);
  const double items = tuning::kItemsPerTeam * gather.teams() * search.gpu.multiprocessors();
  const int gather_iterations = whole(visits * list_rows / kPageRows / gather.warpgroups / items,
                                      tuning::kLeastItemIterations, most_iterations);

  limits.most_queries[static_cast<int>(Pass::sample)] = sample.queries;
  limits.most_queries[static_cast<int>(Pass::gather)] = gather.queries;
  limits.most_pages[static_cast<int>(Pass::sample)] = sample_iterations * sample.warpgroups;
  limits.most_pages[static_cast<int>(Pass::gather)] = gather_iterations * gather.warpgroups;
  limits.page_multiple = gather.warpgroups;
  candidates = std::clamp<int64_t>(all.most_pages(search.probes) * kPageRows, 1,
                                   tuning::kSpareCandidates + int64_t{12} * search.keep);
}

Grid ScanPlan::bounding_grid(int queries) const {
  return {static_cast<unsigned>(queries),
          std::clamp<int>(round_up(minima() / tuning::kMinimaOfThread, 32), 32, 512)};
}

}  // namespace gpuann::cuda
