// What one shard keeps for rows that lie in two lists. Each has a row slot, which names the places
// of its two copies. Row slots are kept dense as a list's are: the last row moves into a hole.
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

  // Slots in use: as committed, and with the changes so far.
  uint32_t committed() const { return committed_; }
  uint32_t kept() const { return written_ - deleted_.size(); }

  // The first copies in a list, as committed.
  uint32_t first_copies(uint32_t list) const { return lists_[list].committed_firsts; }

  // The slot of the first copy that has `skipped` others between `from` and itself. There must be
  // one.
  uint32_t next_first_copy(Place from, uint32_t skipped) const;
  bool is_first_copy(Place place) const;

  // Gives slots to the new rows at places[row][copy].
  void assign(std::span<const Place> places, std::span<uint32_t> slots);
  void mark_deleted(uint32_t slot);

  // The moves that fill the holes of deleted rows, for whose first copies is_deleted() holds.
  template <class IsDeleted>
  std::vector<SlotMove> plan_moves(const IsDeleted& is_deleted) const {
    std::vector<SlotMove> moves;
    uint32_t source = written_;
    for (const uint32_t hole : deleted_) {
      if (hole >= kept()) continue;
      do {
        --source;
      } while (is_deleted(entry(source)[0]));
      moves.push_back({source, hole, entry(source)});
    }
    return moves;
  }

  void apply(const SlotMove& move) noexcept { entry(move.to) = move.copies; }
  void apply(uint32_t slot, const Move& move) noexcept;

  // With either, each list that has changed is then given its size.
  void commit() noexcept { end_at(kept()); }
  void roll_back() noexcept { end_at(committed_); }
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

  // Two words of the lists' `firsts`, for each page.
  static constexpr size_t kBitsBytes = 2 * sizeof(uint64_t);

  Copies& entry(uint32_t slot) const { return (*table_[slot / kPageRows])[slot % kPageRows]; }
  uint32_t take();
  void end_at(uint32_t end) noexcept;

  Charge charge_;
  BlockPool<Page> pages_;
  std::vector<List> lists_;
  std::vector<Page*> table_;
  uint32_t written_ = 0;
  uint32_t committed_ = 0;
  std::vector<uint32_t> deleted_;
};

}  // namespace gpuann
