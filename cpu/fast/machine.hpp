// What the fast path runs on.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "cpu/common/engine.hpp"
#include "cpu/fast/buffers.hpp"
#include "cpu/simd/kernels.hpp"

namespace gpuann::cpu {

// Less work than this, in processor cycles, is done sooner than it is handed to another thread.
constexpr int64_t kCyclesWorthSharing = 16'000;

struct Machine {
  const Kernels& kernels;
  Resources resources;

  // The threads that can work at once if each needs this much scratch.
  int64_t workers(uint64_t bytes_each) const {
    return std::min<int64_t>(resources.threads.threads(), resources.fit(bytes_each, 4));
  }

  // Calls worker.run(i) for each i below `count`, with up to `workers` from make_worker().
  template <class Make>
  void share(int64_t count, int64_t workers, const Make& make_worker) const {
    std::atomic<int64_t> next = 0;
    resources.threads.parallel_for(std::min(count, workers), [&](int64_t /*worker*/) {
      if (next >= count) return;
      auto worker = make_worker();
      for (int64_t i = next++; i < count; i = next++) worker.run(i);
    });
  }
};

}  // namespace gpuann::cpu
