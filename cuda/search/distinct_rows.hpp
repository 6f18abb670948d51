// From the best copies to the best rows, where each row lies in two lists. The best 2 k copies
// always hold the best k rows.
#pragma once

#include <cstdint>

#include "cuda/pages/pages.hpp"
#include "cuda/topk/topk.hpp"

namespace gpuann::cuda {

class DistinctRows {
 public:
  // Takes scratch for the `keep` best rows of up to `queries` queries. With `by_earlier_probe` a
  // row has the position of the copy that was probed first, and otherwise that of the better.
  DistinctRows(Arena& arena, const Pages& pages, size_t queries, uint32_t keep,
               bool by_earlier_probe);

  // Where a scan is to put the copies, best first.
  const Candidates& copies() const { return copies_; }

  // Queues the work, which reorders those.
  void run(const Workspace& workspace, const QuerySet& set, const Candidates& probes,
           const Destination& destination) const;

 private:
  Pages pages_;
  Candidates copies_;
  bool by_earlier_probe_;
  uint32_t table_size_;
  unsigned long long* tables_;  // null if each fits in shared memory
};

}  // namespace gpuann::cuda
