#include "src/index/insertion.hpp"

#include <algorithm>
#include <array>

#include "src/base/checks.hpp"

namespace gpuann {
namespace {

constexpr int64_t kListsAtATime = 1024;  // published from the stack, since undoing must not fail

EncodedRows slice(const EncodedRows& rows, const Model& model, Piece piece) {
  const auto cut = [piece](auto all, size_t each) {
    return all.subspan(piece.start * each, piece.count * each);
  };
  return {cut(rows.lists, 1), cut(rows.codes, model.code_bytes()),
          cut(rows.vectors, model.vector_bytes())};
}

}  // namespace

void check_room(const Table& table, int64_t count) {
  const int64_t most = kMaxRows * table.shards();
  if (count > most - table.rows()) {
    refuse("count is ", count, ", but the index has ", table.rows(), " rows and holds at most ",
           most);
  }
}

Insertion::Insertion(Table& table, const NewRows& rows, const NewIds& ids)
    : table_(table), rows_(rows), ids_(ids), placed_(table.shards()) {
  if (table.id_storage_ == IdStorage::device32 && ids.largest() > UINT32_MAX) {
    refuse("id ", ids.largest(), " does not fit in 32-bit id storage, whose largest id is ",
           UINT32_MAX);
  }
  table.id_map_.reserve(ids.count(), ids.least(), std::max(ids.largest(), table.largest_id_));
}

Insertion::~Insertion() {
  if (committed_) return;
  try {
    publish(Sizes::committed);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a lost device, which every later call reports
  }
  for (const Roster& roster : table_.rosters_) forget_new_ids(roster);
  for (Roster& roster : table_.rosters_) roster.roll_back();
}

int64_t Insertion::most_rows() const {
  int64_t most = kMaxRows;
  for (const auto& store : table_.stores_) most = std::min(most, store->batch_rows());
  return most * table_.shards();
}

void Insertion::write(Piece rows, Call& call) {
  if (table_.shards() > 1) {
    write_to_shards(rows, call);
  } else if (table_.stores_.size() > 1) {
    write_to_replicas(rows, call);
  } else {
    write_to(0, rows, call);
  }
}

void Insertion::commit() {
  publish(Sizes::grown);
  for (Roster& roster : table_.rosters_) roster.commit();
  table_.largest_id_ = std::max(table_.largest_id_, ids_.largest());
  committed_ = true;
}

// Each shard gets what takes it from its even share of the old rows to its even share of them all.
void Insertion::write_to_shards(Piece rows, Call& call) {
  const int32_t shards = table_.shards();
  const int64_t old_rows = table_.rows();
  table_.context_.on_devices(shards, call, [&](int32_t shard, Call& device_call) {
    const Piece before = even_share(old_rows, shards, shard);
    const Piece after = even_share(old_rows + rows.count, shards, shard);
    const Piece share{rows.start + after.start - before.start, after.count - before.count};
    if (share.count > 0) write_to(shard, share, device_call);
  });
}

// Only the first device encodes, since another might round a row to another code.
void Insertion::write_to_replicas(Piece rows, Call& call) {
  std::vector<uint8_t> codes(rows.count * table_.model_->code_bytes());
  std::vector<uint8_t> vectors(rows.count * table_.model_->vector_bytes());
  auto batch = write_to(0, rows, call);
  const std::vector<uint32_t> lists(batch->lists().begin(), batch->lists().end());
  batch->read(codes, vectors);
  batch.reset();  // holding it while waiting for another device's scratch could deadlock

  const Placed& placed = placed_.front();
  table_.context_.on_devices(std::ssize(table_.stores_) - 1, call, [&](int32_t i, Call& its_call) {
    const EncodedRows encoded{lists, codes, vectors};
    table_.stores_[i + 1]->adopt(encoded, its_call)->write(placed.places, placed.ids);
  });
}

std::unique_ptr<Batch> Insertion::write_to(int32_t shard, Piece rows, Call& call) {
  auto batch = make_batch(shard, rows, call);
  Placed& placed = placed_[shard];
  placed.ids = ids_.of(rows, placed.id_buffer);
  assign_places(shard, batch->lists(), placed);
  batch->write(placed.places, placed.ids);
  return batch;
}

std::unique_ptr<Batch> Insertion::make_batch(int32_t shard, Piece rows, Call& call) {
  Store& store = *table_.stores_[shard];
  NewRows& part = placed_[shard].rows;
  if (const Rows* plain = std::get_if<Rows>(&rows_)) {
    return store.encode(part.emplace<Rows>(plain->slice(rows.start, rows.count)), call);
  }
  const EncodedRows encoded = slice(std::get<EncodedRows>(rows_), *table_.model_, rows);
  return store.adopt(part.emplace<EncodedRows>(encoded), call);
}

void Insertion::assign_places(int32_t shard, std::span<const uint32_t> lists, Placed& placed) {
  const std::span<const int64_t> ids = placed.ids;
  placed.places.resize(ids.size());
  table_.rosters_[shard].append(lists, ids, placed.places);

  const std::lock_guard lock(id_map_mutex_);
  const size_t inserted = table_.id_map_.insert(ids, shard, placed.places);
  if (inserted < ids.size()) refuse_known(ids[inserted]);
}

bool Insertion::is_committed(Location location) const {
  return location.slot < table_.rosters_[location.shard].committed_rows(location.list);
}

void Insertion::refuse_known(int64_t id) const {
  const bool from_caller = ids_.blame() == GPUANN_INVALID_ARGUMENT;  // a file comes in pieces
  const bool old = from_caller && is_committed(*table_.id_map_.find(id));
  fail(ids_.blame(), "id ", id, old ? " is in the index already" : " is repeated");
}

// Every store hears of every list that grew, since rows in any shard make a list count as probed.
void Insertion::publish(Sizes sizes) {
  const auto state_of = [&](uint32_t list, int32_t own_shard) {
    ListState state{list, 0, false};
    for (int32_t shard = 0; shard < table_.shards(); ++shard) {
      const Roster& roster = table_.rosters_[shard];
      const uint32_t rows = sizes == Sizes::grown ? roster.rows(list) : roster.committed_rows(list);
      if (shard == own_shard) state.rows = rows;
      if (rows > 0) state.probed = true;
    }
    return state;
  };
  std::array<ListState, kListsAtATime> states;
  for (int32_t device = 0; device < std::ssize(table_.stores_); ++device) {
    for (const Roster& roster : table_.rosters_) {
      const std::span<const uint32_t> lists = roster.grown_lists();
      for_each_piece(std::ssize(lists), kListsAtATime, [&](Piece piece) {
        for (int64_t i = 0; i < piece.count; ++i) {
          states[i] = state_of(lists[piece.start + i], device % table_.shards());
        }
        table_.stores_[device]->publish(std::span(states).first(piece.count));
      });
    }
  }
}

// A new row's id may not have reached the map, or may be there for an old row.
void Insertion::forget_new_ids(const Roster& roster) {
  for (const uint32_t list : roster.grown_lists()) {
    for (uint32_t slot = roster.committed_rows(list); slot < roster.rows(list); ++slot) {
      const int64_t id = roster.id_at({list, slot});
      const Location* location = table_.id_map_.find(id);
      if (location != nullptr && !is_committed(*location)) table_.id_map_.erase(id);
    }
  }
}

}  // namespace gpuann
