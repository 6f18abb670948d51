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

#include "cuda/filter/known_values.hpp"
#include "cuda/filter/predicate_index.hpp"
#include "cuda/pages/paged_lists.hpp"
#include "cuda/runtime/upload.hpp"

namespace gpuann::cuda {

class GpuMatches final : public Matches {
 public:
  // As Store::match().
  GpuMatches(Gpu& gpu, const PagedLists& lists, const Mask* mask, const KnownValues& known,
             const PredicateTable& table, Call& call);

  static const GpuMatches& of(const Search& search) {
    return static_cast<const GpuMatches&>(*search.where.matches);
  }

  // To count many wide predicates would take as long as to search for them. So those that a sample
  // shows to pass many rows have only estimates, until they are made exact.
  std::span<const uint32_t> counts() const override { return counts_; }
  bool has_estimates() const { return !is_estimate_.empty(); }
  void make_exact(std::span<const uint32_t> predicates, Call& call) const;
  uint32_t largest_count() const { return largest_count_; }  // of those that are exact

  std::unique_ptr<Mask> make_mask(uint32_t predicate, Call& call) const override;
  double mask_seconds() const override;
  double finding_seconds() const;  // of a pass that finds the rows of the predicates

  const SearchedLists& lists() const { return lists_; }

  // Of the rows that pass a lone predicate, if they are few; otherwise empty. Counting them found
  // these, which spares a search a second pass.
  std::span<const uint32_t> positions() const { return positions_; }

  PredicateIndex new_index(size_t most) const { return {table_, ranges_, most}; }

  // Moves an index of up to `most` of the predicates to `upload`, with all else that it needs; and
  // the room that this takes.
  PredicateIndex::View index_in(Upload& upload, PredicateIndex& index) const;
  size_t index_bytes(size_t most) const;

  // The table as kernels will have it once `upload` is sent, and the room that it needs there.
  PredicateTable table_in(Upload& upload) const;
  size_t upload_bytes() const;

 private:
  bool list_candidates(const AttributePages& first);
  bool estimate_all(const ValueSample& sample);
  std::vector<uint32_t> estimate(Workspace& workspace);
  void count(Workspace& workspace, std::span<const uint32_t> predicates) const;

  Gpu& gpu_;
  const PagedLists& paged_;
  SearchedLists lists_;
  const PredicateTable& table_;
  const ValueRanges& ranges_;
  mutable std::vector<uint32_t> counts_;
  mutable std::vector<bool> is_estimate_;  // [predicate], or empty
  mutable uint32_t largest_count_ = 0;
  mutable std::vector<uint32_t> positions_;
  std::vector<uint32_t> listed_;  // see PredicateIndex::View
  Allocation first_clauses_;      // these three are empty unless the table is large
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
