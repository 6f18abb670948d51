// Finds the rows of thousands of predicates in one pass over the attributes: those of all rows, or
// of the few that the host has listed. The index is made anew for each search.
//
// The predicates are indexed, and each row looks up those that it may pass. A predicate is entered
// under its narrowest clause, less the values that no row has. A level divides the values of one
// attribute into cells of 2^shift, so an interval narrower than that lies in one cell or two; an
// equality has the shift 0. The cells are hashed. A row looks up its cell at each level that is in
// use, and tests what it finds there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cuda/filter/value_ranges.hpp"
#include "cuda/pages/paged_lists.hpp"
#include "cuda/runtime/upload.hpp"

namespace gpuann::cuda {

class PredicateIndex {
 public:
  struct Level {
    static constexpr int kOneCell = 64;  // a shift; that cell has the nulls too

    int attribute;
    int shift;

    bool operator==(const Level&) const = default;
  };

  struct alignas(16) Entry {
    int64_t cell;
    uint32_t number : 31;  // of its predicate, in this index
    uint32_t certain : 1;  // that every row of the cell passes, unless it is null
    uint32_t next;         // in its bucket
  };

  // For kernels.
  struct View {
    PredicateTable table;
    const uint32_t* predicates;  // [number]
    const Level* levels;
    const uint32_t* buckets;  // the first entry of each
    const Entry* entries;
    uint32_t predicate_count;
    uint32_t level_count;
    uint32_t bucket_count;  // a power of two
    bool is_certain;
    std::span<const uint32_t> listed{};  // if any, the positions of all copies that may pass
  };

  // Of an index that is given up to `most` predicates of the table.
  static size_t capacity(const PredicateTable& table, size_t most);
  static size_t upload_bytes(const PredicateTable& table, size_t most);

  PredicateIndex(const PredicateTable& table, const ValueRanges& ranges, size_t most);

  // Gives it the next number, or returns false if the index is full, or a pass with it would take
  // long. The first always fits.
  bool add(uint32_t predicate);
  size_t size() const { return predicates_.size(); }

  // Whether every entry is certain, so that kernels do not need the table.
  bool is_certain() const { return is_certain_; }

  // Leaves the index empty. `on_gpu` is the table as kernels have it.
  View move_to(Upload& upload, const PredicateTable& on_gpu);

 private:
  bool add_equality(uint32_t predicate, const Clause& clause);
  std::span<const Interval> intervals_of(const Clause& clause) const;

  const PredicateTable& table_;
  const ValueRanges& ranges_;
  size_t most_predicates_;
  size_t most_entries_;
  std::vector<uint32_t> predicates_;
  std::vector<Level> levels_;
  std::vector<Entry> entries_;  // until they are hashed, `next` is the level
  bool is_certain_ = true;
  double tests_ = 0;  // of each row, if the values are spread evenly
};

// Queues the adding to counts[number] of how many distinct rows pass each predicate.
// `noted` may be set if there is only one. It then gets their positions, if they are few enough.
constexpr uint32_t kMostNotedRows = 4096;
void count_matches(const Workspace& workspace, const SearchedLists& lists,
                   const PredicateIndex::View& index, uint32_t* counts, uint32_t* noted);

// Queues the writing of their `total` positions, in no set order: each predicate's from
// positions[starts[number]] on. It spoils `starts`.
void gather_matches(const Workspace& workspace, const SearchedLists& lists,
                    const PredicateIndex::View& index, bool all_copies, size_t total,
                    uint32_t* starts, uint32_t* positions);

}  // namespace gpuann::cuda
