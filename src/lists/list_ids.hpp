// The id in each slot of each list of one shard. A row is known by its place or, if it lies in two
// lists, by its row slot, as a place in the list after the last.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/block_pool.hpp"
#include "src/base/memory_meter.hpp"
#include "src/lists/row_slots.hpp"

namespace gpuann {

// Where some new rows have gone.
struct Placement {
  std::span<const Place> rows() const { return row_slots.empty() ? places : slots_as_places; }

  std::vector<Place> places;        // [row][copy]
  std::vector<uint32_t> row_slots;  // these two are empty if each row has one list
  std::vector<Place> slots_as_places;
};

// Rows are appended and marked deleted tentatively, and then committed or rolled back together.
// Either takes time in proportion to what changed, and cannot fail.
class ListIds {
 public:
  ListIds(const Model& model, MemoryMeter& meter);

  // As committed. A row counts once in the shard, and once in each of its lists.
  int64_t rows() const { return copies_ / copies_of_row(); }
  uint32_t rows(uint32_t list) const { return lists_[list].committed_rows; }
  bool is_committed(Place row) const { return place_of(row).slot < rows(place_of(row).list); }

  int32_t copies_of_row() const { return row_slots_ ? 2 : 1; }
  Place place_of(Place row, int32_t copy = 0) const {
    return row_slots_ ? row_slots_->copies(row.slot)[copy] : row;
  }

  // As in RowSlots; a row's only copy is its first.
  uint32_t first_copies(uint32_t list) const {
    return row_slots_ ? row_slots_->first_copies(list) : rows(list);
  }
  uint32_t next_first_copy(Place from, uint32_t skipped) const {
    return row_slots_ ? row_slots_->next_first_copy(from, skipped) : from.slot + skipped;
  }
  bool is_first_copy(Place place) const { return !row_slots_ || row_slots_->is_first_copy(place); }
  const std::optional<RowSlots>& row_slots() const { return row_slots_; }

  // The row must not be marked deleted.
  int64_t id_at(Place place) const { return entry(place); }
  const int64_t* page_ids(Place first) const { return &entry(first); }

  // What is not yet committed.
  std::span<const uint32_t> changed_lists() const { return changed_; }
  uint32_t written_rows(uint32_t list) const { return lists_[list].written_rows; }
  uint32_t kept_rows(uint32_t list) const { return written_rows(list) - lists_[list].deleted_rows; }

  // Puts each id at the ends of its lists[row][copy].
  void append(std::span<const uint32_t> lists, std::span<const int64_t> ids, Placement& placement);

  // Marks all its copies. Gives false if the row was marked already.
  bool mark_deleted(Place row);

  [[gnu::always_inline]] void prefetch(Place place) const { __builtin_prefetch(&entry(place)); }
  [[gnu::always_inline]] void prefetch_copies(Place row) const {
    for (int32_t copy = 0; copy < copies_of_row(); ++copy) prefetch(place_of(row, copy));
  }

  // The moves that fill the holes of deleted rows from the ends of their lists. Call it once, last.
  Moves plan_moves();

  // `slot` is that by which the row is known, and is kept so. There is no rolling back from here
  // on.
  void apply(const SlotMove& move, uint32_t& slot) noexcept {
    row_slots_->apply(move);
    slot = move.to;
  }
  void apply(const Move& move, uint32_t& slot) noexcept {
    entry({move.list, move.to}) = entry({move.list, move.from});
    if (row_slots_) return row_slots_->apply(slot, move);
    slot = move.to;
  }

  void commit() noexcept;  // after every move is applied
  void unmark_all() noexcept;
  void roll_back() noexcept;  // after unmark_all()

  size_t bytes() const {
    return charge_.bytes() + pages_.bytes() + (row_slots_ ? row_slots_->bytes() : 0);
  }
  static uint64_t estimate_bytes(const Model& model, int64_t rows);

 private:
  using Page = std::array<int64_t, kPageRows>;  // a deleted row has the complement of its id

  struct List {
    std::vector<Page*> pages;
    Page* last_page = nullptr;  // saves a cache miss for each row appended
    uint32_t written_rows = 0;
    uint32_t committed_rows = 0;
    uint32_t deleted_rows = 0;
    uint32_t passed_rows = 0;  // from the end, in the search for rows to move
    bool changed = false;
  };

  static constexpr size_t kListBytes = sizeof(List) + sizeof(uint32_t);

  int64_t& entry(Place place) const {
    return (*lists_[place.list].pages[place.slot / kPageRows])[place.slot % kPageRows];
  }
  List& change(uint32_t list);
  void add_page(List& list);
  void settle(List& list, uint32_t rows) noexcept;

  Charge charge_;
  BlockPool<Page> pages_;
  std::vector<List> lists_;
  std::optional<RowSlots> row_slots_;  // if rows lie in two lists
  int64_t copies_ = 0;
  std::vector<uint32_t> changed_;  // has room for every list
  std::vector<Place> deleted_;
};

}  // namespace gpuann
