#include "cuda/kselect/kernels.hpp"

#include <algorithm>

#include "cuda/kselect/selector.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda::kselect {
namespace {

__device__ __forceinline__ void write_answer(const Answers& to, int64_t i, Entry entry,
                                             bool largest) {
  to.positions[i] = column_of(entry);
  to.values[i] = oriented(score_of(entry), largest);
}

// Block (x, y) takes part y of row x. It writes to `runs`, or to `answers` if that is null.
__global__ void __launch_bounds__(kMostThreads, kResidentThreads / kMostThreads)
    select_parts(Slab slab, Wanted wanted, uint32_t most_sample, Entry* runs, Answers answers) {
  __shared__ uint32_t claimed;
  const uint32_t skipped = blockIdx.y * slab.part_columns;
  const Part part(slab.values + int64_t{blockIdx.x} * slab.columns + skipped,
                  min(slab.part_columns, slab.columns - skipped), slab.first_column + skipped,
                  most_sample);
  if (threadIdx.x == 0) part.prefetch_body();
  Selector(part, wanted, claimed).select();

  const int64_t first = (int64_t{blockIdx.x} * gridDim.y + blockIdx.y) * wanted.k;
#pragma unroll 1
  for (uint32_t rank = threadIdx.x; rank < wanted.k; rank += blockDim.x) {
    if (runs != nullptr) {
      runs[first + rank] = Selector::ranked(rank);
    } else {
      write_answer(answers, first + rank, Selector::ranked(rank), wanted.largest);
    }
  }
}

// The entry of a given rank in the merge of two runs, by bisecting on how many of those before it
// come from the left one.
__device__ Entry merged_entry(const Entry* left, int left_count, const Entry* right,
                              int right_count, int rank) {
  int low = max(rank - right_count, 0);
  int high = min(rank, left_count);
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (left[middle] <= right[rank - 1 - middle]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return min(low < left_count ? left[low] : kPadding,
             rank - low < right_count ? right[rank - low] : kPadding);
}

// One thread for each entry of `to`.
__global__ void merge_runs(Runs from, Runs to) {
  const int64_t item = thread_item();
  if (item >= to.rows * to.total) return;
  const int64_t slot = item % to.total;
  const int64_t start = slot / to.length * 2 * from.length;
  const int64_t left_count = min(from.length, from.total - start);
  const int64_t right_count = min(from.length, from.total - start - left_count);
  const Entry* left = from.entries + item / to.total * from.total + start;
  to.entries[item] =
      merged_entry(left, left_count, left + left_count, right_count, slot % to.length);
}

__global__ void unpack_entries(const Entry* entries, int64_t count, bool largest, Answers to) {
  const int64_t item = thread_item();
  if (item < count) write_answer(to, item, entries[item], largest);
}

// Returns the parts in a row.
int64_t launch_select(const Workspace& workspace, const Slab& slab, const Wanted& wanted,
                      int threads, Entry* runs, const Answers& answers) {
  const uint32_t parts = ceil_div(slab.columns, slab.part_columns);
  const Grid grid{dim3(static_cast<uint32_t>(slab.rows), parts), threads,
                  sizeof(Entry) * kTileEach * threads};
  const uint32_t most_sample = round_up(kSamplePerKept * wanted.k, kRoundEach * threads);
  launch(select_parts, grid, workspace, slab, wanted, most_sample, runs, answers);
  return parts;
}

}  // namespace

void select_answers(const Workspace& workspace, const Slab& slab, const Wanted& wanted, int threads,
                    const Answers& to) {
  launch_select(workspace, slab, wanted, threads, nullptr, to);
}

Runs select_runs(const Workspace& workspace, const Slab& slab, const Wanted& wanted, int threads,
                 Entry* to) {
  const int64_t parts = launch_select(workspace, slab, wanted, threads, to, {});
  return {to, slab.rows, parts * wanted.k, wanted.k};
}

Runs merge_pairs(const Workspace& workspace, const Runs& runs, int64_t k, Entry* to) {
  const int64_t pair = 2 * runs.length;
  const int64_t length = std::min(k, pair);
  const int64_t total = runs.total / pair * length + std::min(length, runs.total % pair);
  const Runs merged{to, runs.rows, total, length};
  launch(merge_runs, thread_each(runs.rows * total), workspace, runs, merged);
  return merged;
}

void write_answers(const Workspace& workspace, const Runs& runs, bool largest, const Answers& to) {
  const int64_t count = runs.rows * runs.total;
  launch(unpack_entries, thread_each(count), workspace, runs.entries, count, largest, to);
}

}  // namespace gpuann::cuda::kselect
