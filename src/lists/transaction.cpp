#include "src/lists/transaction.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "src/base/error.hpp"
#include "src/base/sync/pipeline.hpp"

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

void apply_all(std::vector<std::unique_ptr<PreparedChange>>& prepared) {
  for (const auto& each : prepared) each->apply();
  while (!prepared.empty()) prepared.pop_back();  // each may have made its GPU the current one
}

// ---- Inserting rows

// A CPU encodes a whole batch too slowly for a progress bar, or for searches that wait.
constexpr int64_t kRowsPerThreadInPiece = 4096;

// On a GPU the host's work on a batch takes longer than the card's, and has three stages. So a
// piece has enough batches to keep a thread busy for each of those, and one for the card.
constexpr int64_t kGpuBatchesInPiece = 12;
constexpr int32_t kThreadsOfGpu = 4;

EncodedRows slice(const EncodedRows& rows, const Model& model, Piece piece) {
  return {rows_of(rows.lists, piece), rows_of(rows.codes, piece, model.code_bytes()),
          rows_of(rows.vectors, piece, model.vector_bytes())};
}

class Insertion {
 public:
  Insertion(Transaction& transaction, const NewRows& rows, const NewIds& ids,
            const Attributes& attributes)
      : transaction_(transaction),
        invlists_(transaction.invlists()),
        rows_(rows),
        ids_(ids),
        attributes_(attributes) {
    for (int32_t shard = 0; shard < invlists_.shards(); ++shard) {
      shard_rows_.push_back(invlists_.list_ids(shard).rows());
    }
  }

  // Most rows in one write().
  int64_t most_rows() const {
    Context& context = invlists_.context();
    if (context.has_gpus()) return kGpuBatchesInPiece * round_rows();
    return std::min(round_rows(), kRowsPerThreadInPiece * context.threads().threads());
  }

  void write(Piece rows, Call& call) {
    const std::vector<Part> parts = share_out(rows);
    const int32_t threads = threads_for(parts.size());
    if (std::ssize(buffers_) < threads) buffers_.resize(threads);
    Pipeline pipeline(std::ssize(parts));
    invlists_.context().side_by_side(threads, call, [&](int32_t thread, Call& own_call) {
      pipeline.work(
          [&](int64_t job) { write_part(pipeline, job, parts[job], buffers_[thread], own_call); });
    });
    pipeline.rethrow_failure();
    transaction_.note_write();
  }

 private:
  // The rows of one batch.
  struct Part {
    int32_t shard;
    Piece rows;
    int64_t previous;  // the number of the shard's part before it
  };

  // What a thread keeps from one part to the next.
  struct WorkerBuffers {
    NewRows rows;  // its batch may refer to them
    std::vector<int64_t> ids;
    Placement placement;
    std::vector<uint32_t> lists;  // these three for replicas
    std::vector<uint8_t> codes;
    std::vector<uint8_t> vectors;
  };

  int64_t round_rows() const { return invlists_.batch_rows() * invlists_.shards(); }

  // Half of the threads are left to copy rows over the bus.
  int32_t threads_for(size_t parts) const {
    Context& context = invlists_.context();
    const int32_t most = (context.has_gpus() ? kThreadsOfGpu : 1) * invlists_.shards();
    const int32_t threads = std::clamp(context.threads().threads() / 2, invlists_.shards(), most);
    return static_cast<int32_t>(std::min<size_t>(threads, parts));
  }

  // In each round, a shard gets what it lacks of an even share of all rows, for as long as the new
  // ones last.
  std::vector<Part> share_out(Piece rows) {
    std::vector<Part> parts;
    std::vector<int64_t> latest(invlists_.shards(), Pipeline::kNoJob);
    int64_t next = rows.start;
    for_each_piece(rows.count, round_rows(), [&](Piece round) {
      const int64_t end = rows.start + round.end();
      for (int32_t shard = 0; shard < invlists_.shards(); ++shard) {
        const int64_t due = even_share(invlists_.rows() + end, invlists_.shards(), shard).count;
        const int64_t share = std::clamp<int64_t>(due - shard_rows_[shard], 0, end - next);
        for_each_piece(share, invlists_.batch_rows(), [&](Piece part) {
          const int64_t previous = std::exchange(latest[shard], std::ssize(parts));
          parts.push_back({shard, {next + part.start, part.count}, previous});
        });
        shard_rows_[shard] += share;
        next += share;
      }
    });
    return parts;
  }

  // A part that holds a device's scratch memory waits only for parts that have theirs already.
  void write_part(Pipeline& pipeline, int64_t job, const Part& part, WorkerBuffers& buffers,
                  Call& call) {
    call.checkpoint();
    const std::span<const int64_t> ids = ids_.of(part.rows, buffers.ids);
    Placement& placement = buffers.placement;
    std::unique_ptr<Batch> batch;
    pipeline.stage(job, part.previous, [&] { batch = make_batch(part, buffers.rows, call); });
    pipeline.stage(job, part.previous,
                   [&] { transaction_.assign_places(part.shard, batch->lists(), ids, placement); });
    pipeline.stage(job, part.previous, [&] {
      const Attributes attributes = attributes_.slice(part.rows);
      batch->write(placement.places, ids, placement.row_slots, attributes);
      if (invlists_.devices() > invlists_.shards())
        write_to_replicas(std::move(batch), ids, attributes, buffers, call);
      batch.reset();
    });
    pipeline.stage(job, job - 1,
                   [&] { transaction_.enter_ids(part.shard, ids, placement.rows()); });
  }

  std::unique_ptr<Batch> make_batch(const Part& part, NewRows& own, Call& call) {
    Store& store = transaction_.store(part.shard);
    if (const Rows* plain = std::get_if<Rows>(&rows_)) {
      return store.encode(own.emplace<Rows>(plain->slice(part.rows.start, part.rows.count)), call);
    }
    const EncodedRows encoded = slice(std::get<EncodedRows>(rows_), *invlists_.model(), part.rows);
    return store.adopt(own.emplace<EncodedRows>(encoded), call);
  }

  // Only the first device encodes, since another might round a row to another code.
  void write_to_replicas(std::unique_ptr<Batch> first, std::span<const int64_t> ids,
                         const Attributes& attributes, WorkerBuffers& buffers, Call& call) {
    buffers.lists.resize(ids.size());
    copy_first_lists(*first, *invlists_.model(), buffers.lists);
    buffers.codes.resize(ids.size() * invlists_.model()->code_bytes());
    buffers.vectors.resize(ids.size() * invlists_.model()->vector_bytes());
    first->read(buffers.codes, buffers.vectors);
    first.reset();  // holding it while waiting for another device's scratch could deadlock

    const EncodedRows encoded{buffers.lists, buffers.codes, buffers.vectors};
    invlists_.context().side_by_side(
        invlists_.devices() - 1, call, [&](int32_t i, Call& device_call) {
          transaction_.store(i + 1)
              .adopt(encoded, device_call)
              ->write(buffers.placement.places, ids, buffers.placement.row_slots, attributes);
        });
  }

  Transaction& transaction_;
  const InvertedLists& invlists_;
  const NewRows& rows_;
  const NewIds& ids_;
  Attributes attributes_;
  std::vector<int64_t> shard_rows_;     // [shard], with the parts so far
  std::vector<WorkerBuffers> buffers_;  // [thread]
};

}  // namespace

NewIds::NewIds(std::span<const int64_t> ids, gpuann_status fault_status)
    : given_(ids), count_(std::ssize(ids)), least_(INT64_MAX), fault_status_(fault_status) {
  for (int64_t row = 0; row < count_; ++row) {
    const int64_t id = ids[row];
    if (id < 0)
      fail(fault_status, "id ", id, " of row ", row, " is negative, but ids must be 0 or more");
    least_ = std::min(least_, id);
    largest_ = std::max(largest_, id);
  }
}

NewIds::NewIds(int64_t last, int64_t count) : count_(count) {
  if (__builtin_add_overflow(last, count, &largest_)) {
    refuse("ids is NULL, but numbering ", count, " rows on from id ", last,
           " would pass the largest id, ", INT64_MAX);
  }
  least_ = last + 1;
}

std::span<const int64_t> NewIds::of(Piece rows, std::vector<int64_t>& buffer) const {
  if (!given_.empty()) return given_.subspan(rows.start, rows.count);
  buffer.resize(rows.count);
  for (int64_t i = 0; i < rows.count; ++i) buffer[i] = least_ + rows.start + i;
  return buffer;
}

Transaction::~Transaction() {
  if (committed_) return;
  ++invlists_.version_;
  try {
    publish(Sizes::committed);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a lost device, which every later call reports
  }
  while (swapped_ > 0) swap_locations(replacements_[--swapped_]);
  for (ListIds& shard_ids : invlists_.list_ids_) shard_ids.unmark_all();
  invlists_.id_map_.sweep_window(
      invlists_.id_map_.size() - invlists_.rows(),
      [&](Location location) { return !invlists_.is_committed(location); });
  for (const ListIds& shard_ids : invlists_.list_ids_) forget_new_ids(shard_ids);
  for (ListIds& shard_ids : invlists_.list_ids_) shard_ids.roll_back();
  invlists_.id_map_.trim();
}

void Transaction::expect(const NewIds& ids, KnownIds known) {
  if (invlists_.layout().store.ids == IdStorage::device32 && ids.largest() > UINT32_MAX) {
    refuse("id ", ids.largest(), " does not fit in 32-bit id storage, whose largest id is ",
           UINT32_MAX);
  }
  invlists_.id_map_.reserve(ids.count(), ids.least(), ids.largest());
  known_ = known;
  fault_status_ = ids.fault_status();
  largest_id_ = ids.largest();
}

void Transaction::assign_places(int32_t shard, std::span<const uint32_t> lists,
                                std::span<const int64_t> ids, Placement& placement) {
  invlists_.list_ids_[shard].append(lists, ids, placement);
}

void Transaction::enter_ids(int32_t shard, std::span<const int64_t> ids,
                            std::span<const Place> places) {
  const auto number = static_cast<uint32_t>(shard);
  for (size_t i = 0; i < ids.size(); ++i) {
    i += invlists_.id_map_.insert(ids.subspan(i), number, places.subspan(i));
    if (i == ids.size()) break;
    if (known_ == KnownIds::refuse) refuse_known(ids[i]);
    replacements_.push_back({ids[i], {number, places[i].list, places[i].slot}});
  }
}

void Transaction::refuse_known(int64_t id) const {
  const bool from_caller = fault_status_ == GPUANN_INVALID_ARGUMENT;  // a file comes in pieces
  const bool old = from_caller && invlists_.find(id) != nullptr;
  fail(fault_status_, "id ", id, old ? " is in the index already" : " is repeated");
}

void Transaction::remove(std::span<const int64_t> ids) {
  const IdMap& map = invlists_.id_map_;
  for_each_group(ids, [&](std::span<const int64_t> group) {
    std::array<const Location*, kGroupRows> found{};
    for (const int64_t id : group) map.prefetch(id);
    for (size_t i = 0; i < group.size(); ++i) {
      found[i] = map.find(group[i]);
      if (found[i] != nullptr)
        invlists_.list_ids_[found[i]->shard].prefetch_copies(found[i]->place());
    }
    for (size_t i = 0; i < group.size(); ++i) {
      if (found[i] != nullptr &&
          invlists_.list_ids_[found[i]->shard].mark_deleted(found[i]->place())) {
        removed_ids_.push_back(group[i]);
      }
    }
  });
}

int64_t Transaction::commit(Call& call) {
  delete_replaced(call);
  std::vector<Moves> moves;
  for (ListIds& shard_ids : invlists_.list_ids_) moves.push_back(shard_ids.plan_moves());
  call.checkpoint();
  move_rows(moves, call);
  publish(Sizes::kept);
  log_changes(moves);
  record(moves);
  const int64_t removed = std::ssize(replacements_) + std::ssize(removed_ids_);
  invlists_.removed_ += removed;
  return removed;
}

// As with moves, none is changed until every device is sure of its own.
void Transaction::set_attributes(std::span<const Location> rows, const Attributes& attributes,
                                 Call& call) {
  struct OfShard {
    std::vector<Place> places;
    HostAttributes attributes;
    Attributes view;
  };
  std::vector<OfShard> shards(invlists_.shards());
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const ListIds& shard_ids = invlists_.list_ids_[rows[row].shard];
    OfShard& own = shards[rows[row].shard];
    for (int32_t copy = 0; copy < shard_ids.copies_of_row(); ++copy) {
      own.places.push_back(shard_ids.place_of(rows[row].place(), copy));
    }
    own.attributes.append(attributes.slice({row, 1}));
    own.view = own.attributes.view();
  }
  call.checkpoint();
  std::vector<std::unique_ptr<PreparedChange>> prepared;
  for (int32_t device = 0; device < invlists_.devices(); ++device) {
    const OfShard& own = shards[device % invlists_.shards()];
    if (own.places.empty()) continue;
    prepared.push_back(store(device).prepare_attributes(own.places, own.view, call));
  }
  apply_all(prepared);
  committed_ = true;
}

void Transaction::delete_replaced(const Call& call) {
  for_each_group(std::span(replacements_), [&](std::span<Replacement> group) {
    call.checkpoint();
    for (const Replacement& each : group) invlists_.id_map_.prefetch(each.id);
    for (Replacement& each : group) {
      swap_locations(each);
      ++swapped_;
      invlists_.list_ids_[each.location.shard].prefetch_copies(each.location.place());
    }
    for (const Replacement& each : group) {
      invlists_.list_ids_[each.location.shard].mark_deleted(each.location.place());
    }
  });
}

void Transaction::swap_locations(Replacement& replacement) noexcept {
  std::swap(*invlists_.id_map_.find(replacement.id), replacement.location);
}

// A move overwrites a row for good, so none is made until every device is sure of its own.
void Transaction::move_rows(std::span<const Moves> moves, Call& call) {
  std::vector<std::unique_ptr<PreparedChange>> prepared;
  for (int32_t device = 0; device < invlists_.devices(); ++device) {
    const Moves& own = moves[device % invlists_.shards()];
    if (!own.empty()) prepared.push_back(store(device).prepare_moves(own, call));
  }
  apply_all(prepared);
}

// Every store hears of every list that changed, since rows in any shard make a list count as
// probed.
void Transaction::publish(Sizes sizes) {
  const auto state_of = [&](uint32_t list, int32_t own_shard) {
    ListState state{list, 0, false};
    for (int32_t shard = 0; shard < invlists_.shards(); ++shard) {
      const ListIds& shard_ids = invlists_.list_ids_[shard];
      const uint32_t rows = sizes == Sizes::kept ? shard_ids.kept_rows(list) : shard_ids.rows(list);
      if (shard == own_shard) state.rows = rows;
      if (rows > 0) state.probed = true;
    }
    return state;
  };
  std::array<ListState, kListsAtATime> states;
  for (int32_t device = 0; device < invlists_.devices(); ++device) {
    for (const ListIds& shard_ids : invlists_.list_ids_) {
      const std::span<const uint32_t> lists = shard_ids.changed_lists();
      for_each_piece(std::ssize(lists), kListsAtATime, [&](Piece piece) {
        for (int64_t i = 0; i < piece.count; ++i) {
          states[i] = state_of(lists[piece.start + i], device % invlists_.shards());
        }
        store(device).publish(std::span(states).first(piece.count));
      });
    }
  }
  if (invlists_.model()->copies() == 2) publish_row_slots(sizes);
}

void Transaction::publish_row_slots(Sizes sizes) {
  for (int32_t device = 0; device < invlists_.devices(); ++device) {
    const ListIds& shard_ids = invlists_.list_ids_[device % invlists_.shards()];
    if (shard_ids.changed_lists().empty()) continue;
    const RowSlots& slots = *shard_ids.row_slots();
    const ListState state{static_cast<uint32_t>(invlists_.model()->lists()),
                          sizes == Sizes::kept ? slots.kept() : slots.committed(), false};
    store(device).publish({&state, 1});
  }
}

void Transaction::log_changes(std::span<const Moves> moves) noexcept {
  const std::shared_ptr<ChangeLog> log = invlists_.log_.lock();
  if (!log) return;
  const int64_t rows = invlists_.rows();
  for (uint32_t shard = 0; shard < moves.size(); ++shard) {
    const ListIds& shard_ids = invlists_.list_ids_[shard];
    for (const uint32_t list : shard_ids.changed_lists()) {
      const uint32_t end = shard_ids.kept_rows(list);
      log->note({shard, list, std::min(shard_ids.rows(list), end), end}, rows);
    }
    for (const Move& move : moves[shard].in_lists)
      log->note({shard, move.list, move.to, move.to + 1}, rows);
  }
}

// Brings the host's side into line with the devices.
void Transaction::record(std::span<const Moves> moves) noexcept {
  IdMap& map = invlists_.id_map_;
  bool changed = false;
  for_each_group(std::span(removed_ids_), [&](std::span<const int64_t> group) {
    for (const int64_t id : group) map.prefetch(id);
    for (const int64_t id : group) map.erase(id);
  });
  for (int32_t shard = 0; shard < invlists_.shards(); ++shard) {
    ListIds& shard_ids = invlists_.list_ids_[shard];
    for_each_group(std::span(moves[shard].of_row_slots), [&](std::span<const SlotMove> group) {
      for (const SlotMove& move : group) map.prefetch(shard_ids.id_at(move.copies[0]));
      for (const SlotMove& move : group)
        shard_ids.apply(move, map.find(shard_ids.id_at(move.copies[0]))->slot);
    });
    for_each_group(std::span(moves[shard].in_lists), [&](std::span<const Move> group) {
      for (const Move& move : group) {
        map.prefetch(shard_ids.id_at({move.list, move.from}));
        shard_ids.prefetch({move.list, move.to});
      }
      for (const Move& move : group) {
        shard_ids.apply(move, map.find(shard_ids.id_at({move.list, move.from}))->slot);
      }
    });
    changed = changed || !shard_ids.changed_lists().empty();
    shard_ids.commit();
  }
  map.trim();
  invlists_.largest_id_ = std::max(invlists_.largest_id_, largest_id_);
  if (changed) ++invlists_.version_;
  committed_ = true;
}

// A new row's id may not have reached the map, or may be there for an old row.
void Transaction::forget_new_ids(const ListIds& shard_ids) noexcept {
  for (const uint32_t list : shard_ids.changed_lists()) {
    if (invlists_.id_map_.size() == invlists_.rows()) return;
    const uint32_t end = shard_ids.written_rows(list);
    for (uint32_t slot = shard_ids.rows(list); slot < end; ++slot) {
      invlists_.id_map_.prefetch(
          shard_ids.id_at({list, std::min<uint32_t>(slot + kGroupRows, end - 1)}));
      const int64_t id = shard_ids.id_at({list, slot});
      const Location* location = invlists_.id_map_.find(id);
      if (location != nullptr && !invlists_.is_committed(*location)) invlists_.id_map_.erase(id);
    }
  }
}

// ---- Inserting rows

void check_room(const InvertedLists& invlists, int64_t count) {
  const int32_t copies = invlists.model()->copies();
  const int64_t most = kMaxRows / copies * invlists.shards();
  if (count > most - invlists.rows()) {
    refuse("count is ", count, ", but the index has ", invlists.rows(), " rows and holds at most ",
           most, copies == 2 ? ", since second_list is on" : "");
  }
}

int64_t insert_rows(InvertedLists& invlists, const NewRows& rows, const NewIds& ids,
                    const Attributes& attributes, KnownIds known, Call& call,
                    const AfterPiece& after_piece) {
  Transaction transaction(invlists);
  transaction.expect(ids, known);
  Insertion insertion(transaction, rows, ids, attributes);
  for_each_piece(ids.count(), insertion.most_rows(), [&](Piece piece) {
    insertion.write(piece, call);
    if (after_piece) after_piece(piece.end());
  });
  return transaction.commit(call);
}

}  // namespace gpuann
