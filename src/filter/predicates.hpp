// The predicates of gpuann_predicates_create(), checked and brought into the form of
// src/backend/predicate.hpp. src/dispatch/planner.cpp searches with them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpuann.h"
#include "src/context/context.hpp"
#include "src/dispatch/predicate_set.hpp"

namespace gpuann {

// Of predicates, of conditions and of members in one call.
constexpr int64_t kMaxPredicateParts = 1 << 24;

// The caller's arrays.
struct Conditions {
  int64_t predicates = 0;
  std::span<const gpuann_condition> conditions;
  const int64_t* offsets = nullptr;  // may be null
  std::span<const int64_t> members;
};

// They never change.
class Predicates {
 public:
  Predicates(std::shared_ptr<Context> context, const Conditions& given, const Call& call);

  const PredicateTable& table() const { return table_; }
  std::span<const uint32_t> numbers() const { return numbers_; }  // of the caller's, in the table
  int32_t attributes_needed() const { return attributes_needed_; }

 private:
  std::shared_ptr<Context> context_;  // first, since its meter must outlive the charge
  Charge charge_;
  PredicateSet distinct_;
  PredicateTable table_;
  std::vector<uint32_t> numbers_;
  int32_t attributes_needed_ = 0;
};

}  // namespace gpuann
