// One change to a table, which is made whole or not at all.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/table/new_ids.hpp"
#include "src/table/table.hpp"

namespace gpuann {

// What to do with a new row whose id is in the table, or came earlier in the same change.
enum class KnownIds : uint8_t { refuse, replace };

// New rows are written past the ends of their lists, where no reader looks, and rows that must go
// are only noted. commit() moves rows from the ends into their slots, so that lists stay dense, and
// publishes the new sizes. Without a commit, the destructor undoes everything.
//
// Its members run alone on the table, but for those that say otherwise. Readers may run between
// them, until the first removal.
class Change {
 public:
  explicit Change(Table& table) : table_(table) {}
  ~Change();
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  Table& table() const { return table_; }

  // Comes before the rows that have these ids.
  void expect(const NewIds& ids, KnownIds known);

  // Each shard takes its rows in order. Other shards, and the writing and entering of earlier rows,
  // may go on meanwhile.
  Store& store(int32_t device) { return *table_.stores_[device]; }
  void assign_places(int32_t shard, std::span<const uint32_t> lists, std::span<const int64_t> ids,
                     std::span<Place> places);

  // After writing, before any reader runs: pages may have moved in the directory that masks follow.
  void note_write() { ++table_.version_; }

  // Rows are entered in the caller's order, since the last with an id is the one that stays. Later
  // rows may be written meanwhile.
  void enter_ids(int32_t shard, std::span<const int64_t> ids, std::span<const Place> places);

  void remove(std::span<const int64_t> ids);

  // Gives the number of rows that were removed or replaced.
  int64_t commit(Call& call);

 private:
  // A location that is not in the id map: the new row's, and once they are swapped the old one's.
  struct Replacement {
    int64_t id;
    Location location;
  };

  using Moves = std::vector<std::vector<Move>>;  // [shard]
  enum class Sizes : uint8_t { committed, kept };

  [[noreturn]] void refuse_known(int64_t id) const;
  void strike_replaced(const Call& call);
  void swap_locations(Replacement& replacement) noexcept;
  void move_rows(const Moves& moves, Call& call);
  void publish(Sizes sizes);
  void record(const Moves& moves) noexcept;
  void forget_new_ids(const Roster& roster) noexcept;

  Table& table_;
  KnownIds known_ = KnownIds::refuse;
  gpuann_status blame_ = GPUANN_INVALID_ARGUMENT;
  int64_t largest_id_ = -1;
  std::vector<Replacement> replacements_;
  size_t swapped_ = 0;  // of the replacements
  std::vector<int64_t> removed_ids_;
  bool committed_ = false;
};

}  // namespace gpuann
