// From what a scan of codes keeps to the hits. Where each row lies in two lists the repeats are
// dropped: the best 2 k copies always hold the best k rows. Then those are re-ranked, if that is
// asked for. One kernel does it all, since each step alone would mostly wait for memory.
#pragma once

#include <cstdint>

#include "cuda/pages/paged_lists.hpp"
#include "cuda/topk/topk.hpp"

namespace gpuann::cuda {

class Conclusion {
 public:
  // Whether a scan cannot give the hits of this search by itself.
  static bool is_needed(const Search& search, const Pages& pages) {
    return pages.layout.copies == 2 || search.rerank != 0 || search.depth() > search.results.k ||
           search.exact_distances != nullptr || search.evidence != nullptr;
  }

  // Whether it leaves unread those candidates that are unlikely to be hits. A search of given
  // probes reads all, so that its answer does not depend on where the vectors lie.
  static bool stops_early(const Search& search, const SearchedLists& lists) {
    return lists.vectors_on_host && search.rerank != 0 && search.aim.finds_probes &&
           search.aim.finds_depth && search.aim.recall <= kDefaultRecall;
  }

  // Takes scratch for up to `queries` queries.
  Conclusion(Arena& arena, const Search& search, const SearchedLists& lists, size_t queries);

  // Where the scan is to put its best, in order.
  const Candidates& scanned() const { return scanned_; }

  // Afterwards, the best rows in the order of their codes. Those that were re-ranked have exact
  // keys. For evidence, each has the position of the copy that was probed first.
  const Candidates& candidates() const { return candidates_; }

  const uint32_t* scored() const { return scored_; }  // [query]: how many of those were re-ranked

  // Queues the work. `exact_distances` is as in Search.
  void run(const Workspace& workspace, const Queries& queries, const QuerySet& set,
           const Candidates& probes, const Destination& destination, float* exact_distances) const;

 private:
  Pages pages_;
  uint32_t rerank_;
  bool stops_early_;
  bool by_earlier_probe_;
  Candidates scanned_;
  Candidates candidates_;
  uint32_t* scored_;
  TopK topk_;
  uint32_t table_size_ = 0;
  unsigned long long* tables_ = nullptr;  // null if each fits in shared memory
};

}  // namespace gpuann::cuda
