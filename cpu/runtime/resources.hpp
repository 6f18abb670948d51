// The threads and the scratch memory of a device, and how work is shared out within them.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "src/base/integers.hpp"
#include "src/base/memory_meter.hpp"
#include "src/base/sync/fair_mutex.hpp"
#include "src/base/thread_pool.hpp"

namespace gpuann::cpu {

constexpr double kCyclesPerSecond = 3e9;

// Less work than this, in processor cycles, is done sooner than it is handed to another thread.
constexpr int64_t kCyclesWorthSharing = 16'000;

// Rows in a block that is worth another thread's while, for work of a cycle or so a component.
constexpr int64_t rows_per_block(int64_t dimension) {
  return ceil_div(int64_t{1} << 15, dimension);
}

// Calls task(first, end) for each block of `count` rows.
template <class Task>
void for_each_block(ThreadPool& threads, int64_t count, int64_t block, const Task& task) {
  threads.parallel_for(ceil_div(count, block),
                       [&](int64_t i) { task(i * block, std::min(count, (i + 1) * block)); });
}

// What one call may use. A quarter of the scratch is for the threads' own buffers. Of the rest, a
// search gives a quarter to the queries and a half to their candidates; others give a half to rows.
struct Resources {
  ThreadPool& threads;
  MemoryMeter& meter;  // for what outlasts a call, and for samples
  uint64_t scratch_bytes;
  FairMutex* scratch_turns;  // under a budget: held alone by a search that needs much scratch

  // How many things of this size fit into one of `shares` equal parts of the scratch; at least 1.
  int64_t fit(uint64_t bytes_each, uint64_t shares) const {
    return static_cast<int64_t>(std::max<uint64_t>(1, scratch_bytes / shares / bytes_each));
  }

  // How many rows of floats stay in the cache from one pass over them to the next.
  int64_t cached_rows(int64_t dimension) const {
    constexpr int64_t kFloatsPerThread = 1 << 21;
    return ceil_div(kFloatsPerThread * threads.threads(), dimension);
  }

  // The threads that can work at once if each needs this much scratch.
  int64_t workers(uint64_t bytes_each) const {
    return std::min<int64_t>(threads.threads(), fit(bytes_each, 4));
  }

  // Calls worker.run(i) for each i below `count`, with up to `workers` from make_worker().
  template <class Make>
  void share(int64_t count, int64_t workers, const Make& make_worker) const {
    std::atomic<int64_t> next = 0;
    threads.parallel_for(std::min(count, workers), [&](int64_t /*worker*/) {
      if (next >= count) return;
      auto worker = make_worker();
      for (int64_t i = next++; i < count; i = next++) worker.run(i);
    });
  }
};

}  // namespace gpuann::cpu
