// The top-k of a query from scores that are final, where top_k.hpp takes estimates. Rows gather in
// a buffer of about 2 k. Whenever that fills, the k-th least score becomes the bound, and the rows
// above it are dropped. Ids lie far from the codes, so they are read only to break ties.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "cpu/pages/paged_lists.hpp"
#include "cpu/topk/hit.hpp"

namespace gpuann::cpu {

struct ScoredRow {
  float score;  // not NaN
  Place place;
};

// Threads may offer rows side by side. The result does not depend on the order of the offers.
class BestRows {
 public:
  // For one thread's calls, on any queries that have this k.
  struct Selector {
    const PagedLists& lists;
    int64_t k;
    Uncleared<float> scores{};
  };

  // A row that scores more than this need not be offered.
  float bound() const { return bound_.load(std::memory_order_relaxed); }

  // k rows, of these and the earlier ones, score at most `bound`.
  void offer(std::span<const ScoredRow> rows, float bound, Selector& selector);

  // The best k, in no order, with their scores as hits of this metric have them.
  void take(Metric metric, Selector& selector, std::vector<Hit>& hits);

 private:
  static int64_t capacity(int64_t k) { return 2 * k + 16; }

  void prune(Selector& selector);

  std::atomic<float> bound_ = kInfinity;
  std::mutex mutex_;
  Uncleared<ScoredRow> rows_;
};

}  // namespace gpuann::cpu
