// The grouped scan of stored vectors: many small matrix products in one launch, each of a group's
// queries with its rows, which are read where they lie. Tensor cores round, so the keys that it
// writes are lower bounds of the exact ones; grouped_scan.cu derives them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/filter/groups.hpp"
#include "cuda/pages/pages.hpp"

namespace gpuann::cuda {

class GroupedScan {
 public:
  static constexpr uint32_t kRowsOfBlock = 128;
  static constexpr uint32_t kQueriesOfBlock = 128;

  // With `product` as tensor cores give it, a row's bound is
  //   base + square + gain * (product + per_length * length)
  struct alignas(16) QueryTerms {
    float base;
    float gain;
    float per_length;
  };

  GroupedScan(Arena& arena, const Pages& pages, size_t most_queries);

  static constexpr uint32_t blocks_for(const Group& group) {
    return ceil_div(group.rows, kRowsOfBlock) * ceil_div(group.slots, kQueriesOfBlock);
  }

  // Queues the work.
  void run(const Workspace& workspace, const Queries& queries, const Groups& groups) const;

 private:
  Pages pages_;
  int slabs_;
  uint32_t* rounded_;  // [slot][slabs_ * kLineBytes / 4]
  QueryTerms* terms_;
};

}  // namespace gpuann::cuda
