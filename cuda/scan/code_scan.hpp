// What every scan of coded lists is sized from, runs on, and looks like.
#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/filter/predicates.hpp"
#include "cuda/pages/paged_lists.hpp"
#include "cuda/topk/topk.hpp"

namespace gpuann::cuda {

// What a scan is sized from.
struct CodeSearch {
  const Gpu& gpu;

  const SearchedLists& lists;
  int64_t queries;  // the most in one run
  int32_t probes;   // at least 1
  uint32_t keep;
  bool inner_product;
  Scan asked;                   // by the caller
  bool has_predicates = false;  // only query-major scans test them, so one of those is asked for

  double rows_probed() const { return lists.statistics.rows_probed(probes); }
};

// What a scan runs on.
struct ProbedQueries {
  Queries queries;
  Candidates probes;                 // each query's lists, nearest first
  const float* distances = nullptr;  // see ProbeSelector::select(); may be null
  QueryPredicates predicates{};

  __device__ uint32_t list(uint32_t query, uint32_t probe) const {
    return probes.of(query)[probe].position;
  }

  // No score is lower: rounding must not make a distance negative.
  __device__ float lowest_score() const { return queries.inner_product ? -INFINITY : 0; }
};

// A scan with its scratch memory.
class CodeScan {
 public:
  virtual ~CodeScan() = default;

  // Queues the search for the best rows of some of the queries.
  virtual void run(Workspace& workspace, const ProbedQueries& input, const QuerySet& set,
                   const Destination& destination) const = 0;
};

}  // namespace gpuann::cuda
