// The exact search of queries that each have a predicate, at the cost of the rows that pass. The
// queries are sorted into groups by their predicates. One pass over the attributes gathers the rows
// of every group, one launch scores them all, and one selects. Groups whose keys do not fit in the
// scratch together go in several waves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "cuda/filter/matches.hpp"
#include "cuda/flat/grouped_scan.hpp"
#include "cuda/model/gpu_model.hpp"
#include "cuda/search/conclusion.hpp"

namespace gpuann::cuda {

class GroupedSearch {
 public:
  // That may pass one predicate.
  static uint32_t most_rows(const Gpu& gpu, const PageLayout& layout);

  // Takes scratch for up to `queries` of the search's at a time.
  GroupedSearch(Arena& arena, const Gpu& gpu, const GpuModel& model, const Search& search,
                size_t queries);

  // Queues the search of as many queries as there are `predicates`. It asks for no retry.
  void run(Workspace& workspace, const RowPreparer::Prepared& prepared,
           std::span<const uint32_t> predicates, const Destination& destination) const;

  // As Store::seconds().
  static double seconds(const Model& model, const SearchedLists& lists, const Search& search);

 private:
  struct Wave;

  void run_wave(Workspace& workspace, const RowPreparer::Prepared& prepared, Wave& wave,
                const Destination& destination) const;

  const GpuModel& model_;
  const GpuMatches& matches_;
  const PredicateTable& table_;
  const Pages& pages_;
  size_t queries_;
  size_t longest_;  // the keys of one query, at most
  size_t key_room_;
  size_t position_room_;
  uint32_t* keys_;
  uint32_t* minima_;
  uint32_t* positions_;
  Upload upload_;
  TopK topk_;
  std::optional<GroupedScan> vectors_;  // or else codes are scored
  float* codec_scratch_ = nullptr;
  std::optional<Conclusion> distinct_;  // drops the worse of two codes
};

}  // namespace gpuann::cuda
