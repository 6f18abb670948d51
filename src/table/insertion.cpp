#include "src/table/insertion.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "src/base/checks.hpp"

namespace gpuann {
namespace {

// A CPU encodes a whole batch too slowly for a progress bar, or for searches that wait.
constexpr int64_t kRowsPerThreadInPiece = 4096;

EncodedRows slice(const EncodedRows& rows, const Model& model, Piece piece) {
  return {rows_of(rows.lists, piece), rows_of(rows.codes, piece, model.code_bytes()),
          rows_of(rows.vectors, piece, model.vector_bytes())};
}

class Insertion {
 public:
  Insertion(Change& change, const NewRows& rows, const NewIds& ids)
      : change_(change), table_(change.table()), rows_(rows), ids_(ids), shares_(table_.shards()) {
    for (int32_t shard = 0; shard < table_.shards(); ++shard) {
      shares_[shard].shard_rows = table_.roster(shard).rows();
    }
  }

  // Most rows in one write().
  int64_t most_rows() const {
    Context& context = table_.context();
    const int64_t most = table_.batch_rows() * table_.shards();
    if (context.has_gpus()) return most;
    return std::min(most, kRowsPerThreadInPiece * context.threads().threads());
  }

  // The ids of the write before go into the map meanwhile, which is a third of the host's work.
  void write(Piece rows, Call& call) {
    share_out(rows);
    const int32_t tasks = rows.start > 0 ? 2 : 1;
    table_.context().on_devices(tasks, call, [&](int32_t task, Call& task_call) {
      if (task + 1 < tasks) return enter_ids();
      write_shares(task_call);
    });
    change_.note_write();
    for (Share& share : shares_) std::swap(share.writing, share.written);
  }

  // Of the last write().
  void enter_ids() {
    for (int32_t shard = 0; shard < table_.shards(); ++shard) {
      change_.enter_ids(shard, shares_[shard].written.ids, shares_[shard].written.places);
    }
  }

 private:
  struct Placing {
    std::vector<int64_t> id_buffer;
    std::span<const int64_t> ids;
    std::vector<Place> places;
  };

  // One shard's part of a write().
  struct Share {
    int64_t shard_rows = 0;  // with these
    Piece rows;
    Placing writing;
    Placing written;
    NewRows batch_rows;  // its latest batch may refer to them
  };

  // Each shard gets what it lacks of an even share of all rows, for as long as the new ones last.
  void share_out(Piece rows) {
    const int64_t total = table_.rows() + rows.end();
    int64_t next = rows.start;
    for (int32_t shard = 0; shard < table_.shards(); ++shard) {
      Share& share = shares_[shard];
      const int64_t lack = even_share(total, table_.shards(), shard).count - share.shard_rows;
      share.rows = {next, std::clamp<int64_t>(lack, 0, rows.end() - next)};
      share.shard_rows += share.rows.count;
      share.writing.ids = ids_.of(share.rows, share.writing.id_buffer);
      share.writing.places.resize(share.rows.count);
      next = share.rows.end();
    }
  }

  void write_shares(Call& call) {
    if (table_.devices() > table_.shards()) return write_to_replicas(call);
    table_.context().on_devices(table_.shards(), call, [&](int32_t shard, Call& device_call) {
      for_each_piece(shares_[shard].rows.count, table_.batch_rows(),
                     [&](Piece part) { write_batch(shard, part, device_call); });
    });
  }

  // Only the first device encodes, since another might round a row to another code.
  void write_to_replicas(Call& call) {
    const Share& share = shares_.front();
    std::vector<uint8_t> codes(share.rows.count * table_.model()->code_bytes());
    std::vector<uint8_t> vectors(share.rows.count * table_.model()->vector_bytes());
    auto batch = write_batch(0, {0, share.rows.count}, call);
    const std::vector<uint32_t> lists(batch->lists().begin(), batch->lists().end());
    batch->read(codes, vectors);
    batch.reset();  // holding it while waiting for another device's scratch could deadlock

    table_.context().on_devices(table_.devices() - 1, call, [&](int32_t i, Call& device_call) {
      const EncodedRows encoded{lists, codes, vectors};
      change_.store(i + 1)
          .adopt(encoded, device_call)
          ->write(share.writing.places, share.writing.ids);
    });
  }

  // `part` is of the shard's share.
  std::unique_ptr<Batch> write_batch(int32_t shard, Piece part, Call& call) {
    Share& share = shares_[shard];
    auto batch = make_batch(shard, {share.rows.start + part.start, part.count}, call);
    const auto ids = share.writing.ids.subspan(part.start, part.count);
    const auto places = std::span(share.writing.places).subspan(part.start, part.count);
    change_.assign_places(shard, batch->lists(), ids, places);
    batch->write(places, ids);
    return batch;
  }

  std::unique_ptr<Batch> make_batch(int32_t shard, Piece rows, Call& call) {
    Store& store = change_.store(shard);
    NewRows& part = shares_[shard].batch_rows;
    if (const Rows* plain = std::get_if<Rows>(&rows_)) {
      return store.encode(part.emplace<Rows>(plain->slice(rows.start, rows.count)), call);
    }
    const EncodedRows encoded = slice(std::get<EncodedRows>(rows_), *table_.model(), rows);
    return store.adopt(part.emplace<EncodedRows>(encoded), call);
  }

  Change& change_;
  const Table& table_;
  const NewRows& rows_;
  const NewIds& ids_;
  std::vector<Share> shares_;  // [shard]
};

}  // namespace

void check_room(const Table& table, int64_t count) {
  const int64_t most = kMaxRows * table.shards();
  if (count > most - table.rows()) {
    refuse("count is ", count, ", but the index has ", table.rows(), " rows and holds at most ",
           most);
  }
}

int64_t insert_rows(Table& table, const NewRows& rows, const NewIds& ids, KnownIds known,
                    Call& call, const AfterPiece& after_piece) {
  Change change(table);
  change.expect(ids, known);
  Insertion insertion(change, rows, ids);
  for_each_piece(ids.count(), insertion.most_rows(), [&](Piece piece) {
    call.checkpoint();
    insertion.write(piece, call);
    if (after_piece) after_piece(piece.end());
  });
  insertion.enter_ids();
  return change.commit(call);
}

}  // namespace gpuann
