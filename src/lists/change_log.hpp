// The slots that recent commits have filled, so that what was worked out from the rows can catch up
// with them at the cost of what changed. The lists keep one only while something follows it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "src/base/memory_meter.hpp"

namespace gpuann {

// These slots hold other rows than before, and their list may have another size. They may be none,
// and the list may since have shrunk past them.
struct ChangedSlots {
  uint32_t shard;
  uint32_t list;
  uint32_t first;
  uint32_t end;
};

// It is written and read under the lock of its lists.
class ChangeLog {
 public:
  explicit ChangeLog(MemoryMeter& meter) : charge_(meter) {}

  uint64_t end() const { return start_ + entries_.size(); }

  // What came after end() gave `position`, unless some of it has been forgotten.
  std::optional<std::span<const ChangedSlots>> since(uint64_t position) const {
    if (position < start_) return std::nullopt;
    return std::span(entries_).subspan(position - start_);
  }

  // It forgets the older half when it has more than is worth catching up with, for lists of so many
  // rows, or when there is no memory for more.
  void note(ChangedSlots changed, int64_t rows) noexcept {
    constexpr size_t kRowsPerEntry = 16;
    if (entries_.size() == entries_.capacity() &&
        (entries_.size() > std::max<size_t>(kFirstEntries, rows / kRowsPerEntry) ||
         !try_to_grow())) {
      const auto forgotten = static_cast<int64_t>((entries_.size() + 1) / 2);
      entries_.erase(entries_.begin(), entries_.begin() + forgotten);
      start_ += forgotten;
    }
    if (entries_.capacity() == 0) return void(++start_);
    entries_.push_back(changed);
  }

 private:
  static constexpr size_t kFirstEntries = 256;

  bool try_to_grow() noexcept {
    const size_t more = std::max(kFirstEntries, entries_.size());
    try {
      charge_.grow(more * sizeof(ChangedSlots), [&] { entries_.reserve(entries_.size() + more); });
      return true;
    } catch (...) {
      return false;
    }
  }

  Charge charge_;
  uint64_t start_ = 0;  // entries that have been forgotten
  std::vector<ChangedSlots> entries_;
};

}  // namespace gpuann
