// The attributes of rows, and predicates on them in the one form that back ends see. A predicate is
// a conjunction of clauses, at most one for each attribute, and a clause is a union of intervals.
// src/filter/predicates.cpp brings the caller's conditions into this form.
#pragma once

#include <cstdint>
#include <span>

#include "gpuann.h"
#include "src/base/pieces.hpp"

namespace gpuann {

constexpr int32_t kMaxAttributes = GPUANN_MAX_ATTRIBUTES;

// Of some rows, in host memory. Both spans are empty if the index has no attributes.
struct Attributes {
  std::span<const int64_t> values;  // [row][attribute]; 0 where it is null
  std::span<const uint8_t> nulls;   // [row]: bit a for attribute a

  const int64_t* of(size_t row) const { return &values[row * (values.size() / nulls.size())]; }

  Attributes slice(Piece rows) const {
    if (nulls.empty()) return {};
    return {rows_of(values, rows, values.size() / nulls.size()), rows_of(nulls, rows)};
  }
};

struct Interval {
  int64_t low;
  int64_t high;  // which is in it

  constexpr bool holds(int64_t value) const { return low <= value && value <= high; }
  bool operator==(const Interval&) const = default;
};

struct Clause {
  Interval hull;  // of the values that pass; low is above high if none does

  // If the hull has gaps: two or more intervals, ascending and apart, which make up the values.
  // Otherwise both are 0.
  uint32_t first_interval;
  uint32_t intervals;

  int32_t attribute;
  bool null_passes;  // if so, no value does

  constexpr bool is_equality() const { return hull.low == hull.high; }

  // `all` is PredicateTable::intervals.
  constexpr bool passes(int64_t value, bool is_null, const Interval* all) const {
    if (is_null) return null_passes;
    if (!hull.holds(value)) return false;
    if (intervals == 0) return true;
    const Interval* found = all + first_interval;  // ends as the last that starts by the value
    for (uint32_t left = intervals; left > 1; left -= left / 2) {
      if (found[left / 2].low <= value) found += left / 2;
    }
    return value <= found->high;
  }
};

// Distinct predicates, numbered from 0. It is plain data, so a back end may copy the three arrays
// to its device and point a table at them there. A predicate's clauses ascend by attribute, and
// with none it passes every row.
struct PredicateTable {
  uint32_t count = 0;
  uint32_t clause_count = 0;
  uint32_t interval_count = 0;
  const uint32_t* first_clauses = nullptr;  // [count + 1]
  const Clause* clauses = nullptr;
  const Interval* intervals = nullptr;

  constexpr std::span<const Clause> clauses_of(uint32_t predicate) const {
    return {clauses + first_clauses[predicate], clauses + first_clauses[predicate + 1]};
  }

  // value_of(attribute) gives a value of the row, and is called only for those that are needed.
  template <class ValueOf>
  constexpr bool passes(uint32_t predicate, uint8_t nulls, const ValueOf& value_of) const {
    for (uint32_t i = first_clauses[predicate]; i < first_clauses[predicate + 1]; ++i) {
      const Clause& clause = clauses[i];
      const bool is_null = ((nulls >> clause.attribute) & 1) != 0;
      if (!clause.passes(value_of(clause.attribute), is_null, intervals)) return false;
    }
    return true;
  }
};

}  // namespace gpuann
