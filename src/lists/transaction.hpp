// Changing the inverted lists, wholly or not at all. An insertion is cut into batches, which pass
// through a pipeline of four stages: encoding, handing out slots, writing, and entering the ids.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "gpuann.h"
#include "src/base/pieces.hpp"
#include "src/lists/attributes.hpp"
#include "src/lists/inverted_lists.hpp"

namespace gpuann {

// The ids of rows that are about to be added: one or more, none of them negative.
class NewIds {
 public:
  // Refers to `ids`. A fault in them is thrown with the status `fault_status`.
  NewIds(std::span<const int64_t> ids, gpuann_status fault_status);

  // The `count` ids after `last`.
  NewIds(int64_t last, int64_t count);

  int64_t count() const { return count_; }
  int64_t least() const { return least_; }
  int64_t largest() const { return largest_; }
  gpuann_status fault_status() const { return fault_status_; }

  // The result may refer to `buffer`.
  std::span<const int64_t> of(Piece rows, std::vector<int64_t>& buffer) const;

 private:
  std::span<const int64_t> given_;  // empty if the ids are consecutive
  int64_t count_;
  int64_t least_ = 0;
  int64_t largest_ = 0;
  gpuann_status fault_status_ = GPUANN_INVALID_ARGUMENT;
};

// What to do with a new row whose id is in the lists, or came earlier in the same transaction.
enum class KnownIds : uint8_t { refuse, replace };

// New rows are written past the ends of their lists, where no reader looks, and rows that must go
// are only marked deleted. commit() moves rows from the ends into their slots, so that lists stay
// dense, and publishes the new sizes. Without a commit, the destructor undoes everything.
//
// Its members run alone on the lists, but for those that say otherwise. Readers may run between
// them, until the first removal.
class Transaction {
 public:
  explicit Transaction(InvertedLists& invlists) : invlists_(invlists) {}
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  InvertedLists& invlists() const { return invlists_; }

  // Comes before the rows that have these ids.
  void expect(const NewIds& ids, KnownIds known);

  // Each shard takes its rows in order. Other shards, and the writing and entering of earlier rows,
  // may go on meanwhile.
  Store& store(int32_t device) { return *invlists_.stores_[device]; }
  void assign_places(int32_t shard, std::span<const uint32_t> lists, std::span<const int64_t> ids,
                     Placement& placement);

  // After writing, before any reader runs: pages may have moved in the directory that masks follow.
  void note_write() { ++invlists_.version_; }

  // Rows are entered in the caller's order, since the last with an id is the one that stays. Later
  // rows may be written meanwhile.
  void enter_ids(int32_t shard, std::span<const int64_t> ids, std::span<const Place> places);

  void remove(std::span<const int64_t> ids);

  // Gives the number of rows that were removed or replaced.
  int64_t commit(Call& call);

  // A whole transaction by itself, which needs no commit. The rows are distinct.
  void set_attributes(std::span<const Location> rows, const Attributes& attributes, Call& call);

 private:
  // A location that is not in the id map: the new row's, and once they are swapped the old one's.
  struct Replacement {
    int64_t id;
    Location location;
  };

  enum class Sizes : uint8_t { committed, kept };

  [[noreturn]] void refuse_known(int64_t id) const;
  void delete_replaced(const Call& call);
  void swap_locations(Replacement& replacement) noexcept;
  void move_rows(std::span<const Moves> moves, Call& call);  // [shard]
  void publish(Sizes sizes);
  void publish_row_slots(Sizes sizes);
  void log_changes(std::span<const Moves> moves) noexcept;
  void record(std::span<const Moves> moves) noexcept;
  void forget_new_ids(const ListIds& shard_ids) noexcept;

  InvertedLists& invlists_;
  KnownIds known_ = KnownIds::refuse;
  gpuann_status fault_status_ = GPUANN_INVALID_ARGUMENT;
  int64_t largest_id_ = -1;
  std::vector<Replacement> replacements_;
  size_t swapped_ = 0;  // of the replacements
  std::vector<int64_t> removed_ids_;
  bool committed_ = false;
};

// ---- Inserting rows

using NewRows = std::variant<Rows, EncodedRows>;

// Refuses `count` more rows if the lists cannot hold them.
void check_room(const InvertedLists& invlists, int64_t count);

// Gets the number of rows written so far, between two pieces and after the last. It may throw.
using AfterPiece = std::function<void(int64_t)>;

// Adds rows, at least one: all of them, or none. Gives the number that replaced others.
int64_t insert_rows(InvertedLists& invlists, const NewRows& rows, const NewIds& ids,
                    const Attributes& attributes, KnownIds known, Call& call,
                    const AfterPiece& after_piece = {});

}  // namespace gpuann
