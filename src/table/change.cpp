#include "src/table/change.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "src/base/checks.hpp"

namespace gpuann {
namespace {

constexpr int64_t kListsAtATime = 1024;  // published from the stack, since undoing must not fail

// Each row costs a few cache misses. They overlap if a group of rows asks for its memory together.
constexpr int64_t kGroupRows = 32;

template <class Element, class Visit>
void for_each_group(std::span<Element> all, const Visit& visit) {
  for_each_piece(std::ssize(all), kGroupRows,
                 [&](Piece piece) { visit(all.subspan(piece.start, piece.count)); });
}

}  // namespace

Change::~Change() {
  if (committed_) return;
  ++table_.version_;
  try {
    publish(Sizes::committed);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a lost device, which every later call reports
  }
  while (swapped_ > 0) swap_locations(replacements_[--swapped_]);
  for (Roster& roster : table_.rosters_) roster.unstrike_all();
  table_.id_map_.sweep_window(table_.id_map_.size() - table_.rows(),
                              [&](Location location) { return !table_.is_committed(location); });
  for (const Roster& roster : table_.rosters_) forget_new_ids(roster);
  for (Roster& roster : table_.rosters_) roster.roll_back();
  table_.id_map_.trim();
}

void Change::expect(const NewIds& ids, KnownIds known) {
  if (table_.layout().store.ids == IdStorage::device32 && ids.largest() > UINT32_MAX) {
    refuse("id ", ids.largest(), " does not fit in 32-bit id storage, whose largest id is ",
           UINT32_MAX);
  }
  table_.id_map_.reserve(ids.count(), ids.least(), ids.largest());
  known_ = known;
  blame_ = ids.blame();
  largest_id_ = ids.largest();
}

void Change::assign_places(int32_t shard, std::span<const uint32_t> lists,
                           std::span<const int64_t> ids, std::span<Place> places) {
  table_.rosters_[shard].append(lists, ids, places);
}

void Change::enter_ids(int32_t shard, std::span<const int64_t> ids, std::span<const Place> places) {
  const auto number = static_cast<uint32_t>(shard);
  for (size_t i = 0; i < ids.size(); ++i) {
    i += table_.id_map_.insert(ids.subspan(i), number, places.subspan(i));
    if (i == ids.size()) break;
    if (known_ == KnownIds::refuse) refuse_known(ids[i]);
    replacements_.push_back({ids[i], {number, places[i].list, places[i].slot}});
  }
}

void Change::refuse_known(int64_t id) const {
  const bool from_caller = blame_ == GPUANN_INVALID_ARGUMENT;  // a file comes in pieces
  const bool old = from_caller && table_.find(id) != nullptr;
  fail(blame_, "id ", id, old ? " is in the index already" : " is repeated");
}

void Change::remove(std::span<const int64_t> ids) {
  const IdMap& map = table_.id_map_;
  for_each_group(ids, [&](std::span<const int64_t> group) {
    std::array<const Location*, kGroupRows> found{};
    for (const int64_t id : group) map.prefetch(id);
    for (size_t i = 0; i < group.size(); ++i) {
      found[i] = map.find(group[i]);
      if (found[i] != nullptr) table_.rosters_[found[i]->shard].prefetch(found[i]->place());
    }
    for (size_t i = 0; i < group.size(); ++i) {
      if (found[i] != nullptr && table_.rosters_[found[i]->shard].strike(found[i]->place())) {
        removed_ids_.push_back(group[i]);
      }
    }
  });
}

int64_t Change::commit(Call& call) {
  strike_replaced(call);
  Moves moves;
  for (Roster& roster : table_.rosters_) moves.push_back(roster.plan_moves());
  call.checkpoint();
  move_rows(moves, call);
  publish(Sizes::kept);
  record(moves);
  return std::ssize(replacements_) + std::ssize(removed_ids_);
}

void Change::strike_replaced(const Call& call) {
  for_each_group(std::span(replacements_), [&](std::span<Replacement> group) {
    call.checkpoint();
    for (const Replacement& each : group) table_.id_map_.prefetch(each.id);
    for (Replacement& each : group) {
      swap_locations(each);
      ++swapped_;
      table_.rosters_[each.location.shard].prefetch(each.location.place());
    }
    for (const Replacement& each : group) {
      table_.rosters_[each.location.shard].strike(each.location.place());
    }
  });
}

void Change::swap_locations(Replacement& replacement) noexcept {
  std::swap(*table_.id_map_.find(replacement.id), replacement.location);
}

// A move overwrites a row for good, so none is made until every device is sure of its own.
void Change::move_rows(const Moves& moves, Call& call) {
  std::vector<std::unique_ptr<PreparedMoves>> prepared;
  for (int32_t device = 0; device < table_.devices(); ++device) {
    const std::vector<Move>& own = moves[device % table_.shards()];
    if (!own.empty()) prepared.push_back(store(device).prepare_moves(own, call));
  }
  for (const auto& each : prepared) each->apply();
  while (!prepared.empty()) prepared.pop_back();  // each may have made its GPU the current one
}

// Every store hears of every list that changed, since rows in any shard make a list count as
// probed.
void Change::publish(Sizes sizes) {
  const auto state_of = [&](uint32_t list, int32_t own_shard) {
    ListState state{list, 0, false};
    for (int32_t shard = 0; shard < table_.shards(); ++shard) {
      const Roster& roster = table_.rosters_[shard];
      const uint32_t rows = sizes == Sizes::kept ? roster.kept_rows(list) : roster.rows(list);
      if (shard == own_shard) state.rows = rows;
      if (rows > 0) state.probed = true;
    }
    return state;
  };
  std::array<ListState, kListsAtATime> states;
  for (int32_t device = 0; device < table_.devices(); ++device) {
    for (const Roster& roster : table_.rosters_) {
      const std::span<const uint32_t> lists = roster.changed_lists();
      for_each_piece(std::ssize(lists), kListsAtATime, [&](Piece piece) {
        for (int64_t i = 0; i < piece.count; ++i) {
          states[i] = state_of(lists[piece.start + i], device % table_.shards());
        }
        store(device).publish(std::span(states).first(piece.count));
      });
    }
  }
}

// Brings the host's side into line with the devices.
void Change::record(const Moves& moves) noexcept {
  IdMap& map = table_.id_map_;
  bool changed = false;
  for_each_group(std::span(removed_ids_), [&](std::span<const int64_t> group) {
    for (const int64_t id : group) map.prefetch(id);
    for (const int64_t id : group) map.erase(id);
  });
  for (int32_t shard = 0; shard < table_.shards(); ++shard) {
    Roster& roster = table_.rosters_[shard];
    for_each_group(std::span(moves[shard]), [&](std::span<const Move> group) {
      for (const Move& move : group) {
        map.prefetch(roster.id_at({move.list, move.from}));
        roster.prefetch({move.list, move.to});
      }
      for (const Move& move : group) map.find(roster.apply(move))->slot = move.to;
    });
    changed = changed || !roster.changed_lists().empty();
    roster.commit();
  }
  map.trim();
  table_.largest_id_ = std::max(table_.largest_id_, largest_id_);
  if (changed) ++table_.version_;
  committed_ = true;
}

// A new row's id may not have reached the map, or may be there for an old row.
void Change::forget_new_ids(const Roster& roster) noexcept {
  for (const uint32_t list : roster.changed_lists()) {
    if (table_.id_map_.size() == table_.rows()) return;
    const uint32_t end = roster.written_rows(list);
    for (uint32_t slot = roster.rows(list); slot < end; ++slot) {
      table_.id_map_.prefetch(roster.id_at({list, std::min<uint32_t>(slot + kGroupRows, end - 1)}));
      const int64_t id = roster.id_at({list, slot});
      const Location* location = table_.id_map_.find(id);
      if (location != nullptr && !table_.is_committed(*location)) table_.id_map_.erase(id);
    }
  }
}

}  // namespace gpuann
