// The library's ids for the rows of one index.
//
// A backend knows a row by its ledger's block, and those lie far apart. The library finds ids that
// are close together without hashing, in a third of the memory. So ledgers are numbered as they
// come.
#pragma once

#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <unordered_map>
#include <vector>

namespace searcher {

class RowNumbers {
 public:
  explicit RowNumbers(int64_t ledger_slots) : slots_(ledger_slots) {}

  std::vector<int64_t> numbers_of(std::span<const int64_t> ids) {
    std::vector<int64_t> numbers;
    if (ids.empty()) return numbers;
    numbers.reserve(ids.size());
    const std::lock_guard lock(mutex_);
    int64_t first_id = -slots_;
    int64_t first_number = 0;
    for (const int64_t id : ids) {
      if (id < first_id || id >= first_id + slots_) {
        first_id = id - id % slots_;
        first_number = first_number_of(first_id);
      }
      numbers.push_back(first_number + id - first_id);
    }
    return numbers;
  }

  // It leaves the -1 of a spare slot.
  void turn_into_ids(std::span<int64_t> numbers) const {
    const std::shared_lock lock(mutex_);
    for (int64_t& each : numbers) {
      if (each >= 0) each = first_ids_[each / slots_] + each % slots_;
    }
  }

 private:
  int64_t first_number_of(int64_t first_id) {
    if (const auto known = first_numbers_.find(first_id); known != first_numbers_.end()) {
      return known->second;
    }
    first_ids_.push_back(first_id);
    return first_numbers_[first_id] = (std::ssize(first_ids_) - 1) * slots_;
  }

  const int64_t slots_;
  mutable std::shared_mutex mutex_;
  std::vector<int64_t> first_ids_;  // of each ledger
  std::unordered_map<int64_t, int64_t> first_numbers_;
};

}  // namespace searcher
