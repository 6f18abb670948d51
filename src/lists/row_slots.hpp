// What one shard keeps for rows that lie in two lists. Each has a row slot, which names the places
// of its two copies. Unlike the slots of a list these are not dense: a row keeps its own for life,
// and a new row takes the lowest that is free.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/block_pool.hpp"
#include "src/base/memory_meter.hpp"

namespace gpuann {

// It changes with its ListIds, and as tentatively.
class RowSlots {
 public:
  using Copies = std::array<Place, 2>;

  RowSlots(int32_t lists, MemoryMeter& meter);

  const Copies& copies(uint32_t slot) const { return entry(slot); }

  // One past the highest slot in use: as committed, and with the changes so far.
  uint32_t committed_end() const { return committed_end_; }
  uint32_t kept_end() const;

  // The first copies in a list, as committed.
  uint32_t first_copies(uint32_t list) const { return lists_[list].committed_firsts; }

  // The slot of the first copy that has `skipped` others between `from` and itself. There must be
  // one.
  uint32_t next_first_copy(Place from, uint32_t skipped) const;
  bool is_first_copy(Place place) const;

  // Gives slots to the new rows at places[row][copy]. None may have been marked deleted.
  void assign(std::span<const Place> places, std::span<uint32_t> slots);
  void mark_deleted(uint32_t slot);
  void apply(uint32_t slot, const Move& move) noexcept;

  // With either, each list that has changed is then given its size.
  void commit() noexcept;
  void roll_back() noexcept;
  void settle(uint32_t list, uint32_t rows, bool committed) noexcept;

  size_t bytes() const { return charge_.bytes() + pages_.bytes(); }
  static uint64_t estimate_bytes(int32_t lists, int64_t rows);

 private:
  using Page = std::array<Copies, kPageRows>;

  struct List {
    std::vector<uint64_t> firsts;  // a bit for each slot, as far as the last that is a first copy
    uint32_t committed_firsts = 0;
    uint32_t kept_firsts = 0;
  };

  // A page's word of `taken_`, and two of the lists' `firsts`.
  static constexpr size_t kBitsBytes = 3 * sizeof(uint64_t);

  Copies& entry(uint32_t slot) const { return (*table_[slot / kPageRows])[slot % kPageRows]; }
  uint32_t take();
  void release(uint32_t slot) noexcept;
  void end_at(uint32_t end) noexcept;

  Charge charge_;
  BlockPool<Page> pages_;
  std::vector<List> lists_;
  std::vector<Page*> table_;
  std::vector<uint64_t> taken_;  // a word for each page
  uint32_t end_ = 0;             // past every slot that has been handed out
  uint32_t committed_end_ = 0;
  uint32_t holes_ = 0;                 // free slots before the end
  uint32_t lowest_hole_ = UINT32_MAX;  // or a slot before it
  std::vector<uint32_t> reused_;
  std::vector<uint32_t> deleted_;
};

}  // namespace gpuann
