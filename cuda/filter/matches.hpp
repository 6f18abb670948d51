// The rows that pass the predicates of one call: how many they are, and masks of them.
//
// To allocate GPU memory takes longer than such a search may, and the budget may have none to give.
// So the table of predicates and the bits of a mask lie in scratch, and each search that needs them
// puts them there again. Only those that are too large for that get memory of their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cuda/pages/paged_lists.hpp"
#include "cuda/runtime/upload.hpp"

namespace gpuann::cuda {

class GpuMatches final : public Matches {
 public:
  // As Store::match().
  GpuMatches(Gpu& gpu, const SearchedLists& lists, const PredicateTable& table, Call& call);

  static const GpuMatches& of(const Search& search) {
    return static_cast<const GpuMatches&>(*search.where.matches);
  }

  // They are exact.
  std::span<const uint32_t> counts() const override { return counts_; }
  uint32_t largest_count() const { return largest_count_; }

  std::unique_ptr<Mask> make_mask(uint32_t predicate, Call& call) const override;
  double mask_seconds() const override;

  const SearchedLists& lists() const { return lists_; }

  // The table as kernels will have it once `upload` is sent, and the room that it needs there.
  PredicateTable table_in(Upload& upload) const;
  size_t upload_bytes() const;

 private:
  void count(Workspace& workspace);

  Gpu& gpu_;
  SearchedLists lists_;
  const PredicateTable& table_;
  std::vector<uint32_t> counts_;
  uint32_t largest_count_ = 0;
  Allocation first_clauses_;  // these three are empty unless the table is large
  Allocation clauses_;
  Allocation intervals_;
};

// The lists of a search, with scratch for their mask if that has yet to be written.
class MaskedLists {
 public:
  MaskedLists(Arena& arena, const SearchedLists& lists);

  const SearchedLists& lists() const { return lists_; }

  // Queues the writing, if there is any to do.
  void write(const Workspace& workspace) const;

 private:
  SearchedLists lists_;
  Upload upload_;
  uint64_t* words_ = nullptr;
};

}  // namespace gpuann::cuda
