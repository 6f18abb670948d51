// The id in each slot of each list of one shard.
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

// Rows are appended and marked deleted tentatively, and then committed or rolled back together.
// Either takes time in proportion to what changed, and cannot fail.
class ListIds {
 public:
  ListIds(int32_t lists, MemoryMeter& meter);

  // As committed.
  int64_t rows() const { return rows_; }
  uint32_t rows(uint32_t list) const { return lists_[list].committed_rows; }

  // The row must not be marked deleted.
  int64_t id_at(Place place) const { return entry(place); }
  const int64_t* page_ids(Place first) const { return &entry(first); }

  // What is not yet committed.
  std::span<const uint32_t> changed_lists() const { return changed_; }
  uint32_t written_rows(uint32_t list) const { return lists_[list].written_rows; }
  uint32_t kept_rows(uint32_t list) const { return written_rows(list) - lists_[list].deleted_rows; }

  // Puts each id at the end of its list, and writes where that is to `places`.
  void append(std::span<const uint32_t> lists, std::span<const int64_t> ids,
              std::span<Place> places);

  // Gives false if the row was marked already.
  bool mark_deleted(Place place);
  [[gnu::always_inline]] void prefetch(Place place) const { __builtin_prefetch(&entry(place)); }

  // The moves that fill the holes of deleted rows from the ends of their lists. Call it once, last.
  std::vector<Move> plan_moves();

  // Gives the id that moved. There is no rolling back from here on.
  int64_t apply(const Move& move) noexcept {
    return entry({move.list, move.to}) = entry({move.list, move.from});
  }

  void commit() noexcept;  // after every move is applied
  void unmark_all() noexcept;
  void roll_back() noexcept;  // after unstrike_all()

  size_t bytes() const { return charge_.bytes() + pages_.bytes(); }
  static uint64_t estimate_bytes(int32_t lists, int64_t rows);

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
  int64_t rows_ = 0;
  std::vector<uint32_t> changed_;  // has room for every list
  std::vector<Place> deleted_;
};

}  // namespace gpuann
