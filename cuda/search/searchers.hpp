// The part of a search that differs between kinds of index: from prepared queries to their best
// rows. A searcher scans stored vectors, or the rows of predicates, or the codes of some lists.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "cuda/model/gpu_model.hpp"
#include "cuda/pages/paged_lists.hpp"

namespace gpuann::cuda {

// What a searcher is sized from.
struct SearchPlan {
  const Gpu& gpu;
  const GpuModel& model;
  const SearchedLists& lists;
  const Search& search;
  int64_t queries;      // the most at a time
  uint32_t* positions;  // room for those of an exact scan, if the scratch has none; see
                        // allocate_positions()

  bool inner_product() const { return traits_of(model.host.metric).inner_product; }
};

// Some of a search's queries.
struct Asked {
  int count;
  std::span<const uint32_t> predicates;  // [query], in host memory; empty if there are none
};

// Holds scratch memory. Both functions only queue their work.
class Searcher {
 public:
  virtual ~Searcher() = default;

  // By the fastest way, which may mark some of the queries in `destination.retries`.
  virtual void search(Workspace& workspace, const RowPreparer::Prepared& queries,
                      const Asked& asked, const Destination& destination) = 0;

  // After search(), for those that it marked: by a way that never fails.
  virtual void retry(Workspace& /*workspace*/, const RowPreparer::Prepared& /*queries*/,
                     const QuerySet& /*set*/, const Destination& /*destination*/) const {}

  // After search(): each query's lists. Null if it scans stored vectors.
  virtual Candidates probes() const { return {}; }
};

std::unique_ptr<Searcher> make_searcher(Arena& arena, const SearchPlan& plan);

// Empty unless the search gathers more rows than its scratch has room for.
Allocation allocate_positions(Gpu& gpu, const SearchedLists& lists, const Search& search);

// As Store::seconds().
double search_seconds(const Gpu& gpu, const GpuModel& model, SearchedLists lists,
                      const Search& search);

}  // namespace gpuann::cuda
