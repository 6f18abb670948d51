// The memory behind a PredicateTable, which keeps equal predicates once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/backend/predicate.hpp"
#include "src/base/random.hpp"

namespace gpuann {

// After a member has failed, the predicates so far are as they were.
class PredicateSet {
 public:
  // Saves time if about so many will be added.
  void expect(int64_t predicates);

  // Gives the number of the predicate that has these clauses, whose intervals are in `intervals`.
  uint32_t add(std::span<const Clause> clauses, const Interval* intervals);

  // Adds one of another table's.
  uint32_t add(const PredicateTable& table, uint32_t predicate) {
    return add(table.clauses_of(predicate), table.intervals);
  }

  // It holds until the next is added.
  PredicateTable table() const;

  uint64_t bytes() const;

 private:
  static constexpr uint32_t kFree = UINT32_MAX;

  uint32_t& slot_for(std::span<const Clause> clauses, const Interval* intervals);
  bool is_held_as(uint32_t number, std::span<const Clause> clauses,
                  const Interval* intervals) const;
  uint32_t append(std::span<const Clause> clauses, const Interval* intervals);
  void rehash(size_t slots);

  std::vector<uint32_t> first_clauses_{0};
  std::vector<Clause> clauses_;
  std::vector<Interval> intervals_;
  std::vector<uint32_t> slots_;  // a hash table of their numbers, at most half full

  // Differs from run to run, so that no values can be chosen to collide.
  uint64_t salt_ = scramble(reinterpret_cast<uintptr_t>(this));
};

}  // namespace gpuann
