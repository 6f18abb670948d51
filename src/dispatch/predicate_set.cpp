#include "src/dispatch/predicate_set.hpp"

#include <algorithm>
#include <bit>

namespace gpuann {
namespace {

std::span<const Interval> intervals_of(const Clause& clause, const Interval* all) {
  return {all + clause.first_interval, clause.intervals};
}

uint64_t with_interval(uint64_t hash, Interval interval) {
  const auto low = static_cast<uint64_t>(interval.low);
  const uint64_t width = static_cast<uint64_t>(interval.high) - low;
  hash = scramble(hash + low);
  return width == 0 ? hash : scramble(hash + width);
}

template <class Element>
void reserve_more(std::vector<Element>& all, size_t more) {
  if (more > all.capacity() - all.size()) all.reserve(std::max(all.size() + more, 2 * all.size()));
}

}  // namespace

void PredicateSet::expect(int64_t predicates) {
  first_clauses_.reserve(predicates + 1);
  clauses_.reserve(predicates);
  rehash(std::bit_ceil(std::max<size_t>(2 * predicates, slots_.size())));
}

inline bool PredicateSet::is_held_as(uint32_t number, std::span<const Clause> clauses,
                                     const Interval* intervals) const {
  const Clause* held = clauses_.data() + first_clauses_[number];
  if (first_clauses_[number + 1] - first_clauses_[number] != clauses.size()) return false;
  for (const Clause& given : clauses) {
    if (given.hull != held->hull || given.attribute != held->attribute ||
        given.null_passes != held->null_passes || given.intervals != held->intervals ||
        (given.intervals != 0 && !std::ranges::equal(intervals_of(given, intervals),
                                                     intervals_of(*held, intervals_.data())))) {
      return false;
    }
    ++held;
  }
  return true;
}

[[gnu::always_inline]] inline uint32_t& PredicateSet::slot_for(std::span<const Clause> clauses,
                                                               const Interval* intervals) {
  uint64_t hash = salt_;
  for (const Clause& clause : clauses) {
    hash = with_interval(hash + clause.attribute, clause.hull);
    for (const Interval each : intervals_of(clause, intervals)) hash = with_interval(hash, each);
  }
  for (;; ++hash) {
    uint32_t& slot = slots_[hash & (slots_.size() - 1)];
    if (slot == kFree || is_held_as(slot, clauses, intervals)) return slot;
  }
}

inline uint32_t PredicateSet::append(std::span<const Clause> clauses, const Interval* intervals) {
  size_t new_intervals = 0;
  for (const Clause& clause : clauses) new_intervals += clause.intervals;
  reserve_more(first_clauses_, 1);
  reserve_more(clauses_, clauses.size());
  reserve_more(intervals_, new_intervals);
  for (const Clause& clause : clauses) {
    clauses_.push_back(clause);
    if (clause.intervals == 0) continue;
    clauses_.back().first_interval = static_cast<uint32_t>(intervals_.size());
    const std::span<const Interval> own = intervals_of(clause, intervals);
    intervals_.insert(intervals_.end(), own.begin(), own.end());
  }
  first_clauses_.push_back(static_cast<uint32_t>(clauses_.size()));
  return static_cast<uint32_t>(first_clauses_.size() - 2);
}

uint32_t PredicateSet::add(std::span<const Clause> clauses, const Interval* intervals) {
  if (2 * first_clauses_.size() > slots_.size()) rehash(std::max<size_t>(2 * slots_.size(), 16));
  uint32_t& slot = slot_for(clauses, intervals);
  if (slot == kFree) slot = append(clauses, intervals);
  return slot;
}

void PredicateSet::rehash(size_t slots) {
  slots_ = std::vector<uint32_t>(slots, kFree);
  const PredicateTable held = table();
  for (uint32_t i = 0; i < held.count; ++i) slot_for(held.clauses_of(i), held.intervals) = i;
}

PredicateTable PredicateSet::table() const {
  return {static_cast<uint32_t>(first_clauses_.size() - 1),
          static_cast<uint32_t>(clauses_.size()),
          static_cast<uint32_t>(intervals_.size()),
          first_clauses_.data(),
          clauses_.data(),
          intervals_.data()};
}

uint64_t PredicateSet::bytes() const {
  return (first_clauses_.capacity() + slots_.capacity()) * sizeof(uint32_t) +
         clauses_.capacity() * sizeof(Clause) + intervals_.capacity() * sizeof(Interval);
}

}  // namespace gpuann
