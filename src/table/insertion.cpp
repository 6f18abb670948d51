#include "src/table/insertion.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "src/base/checks.hpp"
#include "src/table/assembly_line.hpp"

namespace gpuann {
namespace {

// A CPU encodes a whole batch too slowly for a progress bar, or for searches that wait.
constexpr int64_t kRowsPerThreadInPiece = 4096;

// On a GPU the host's work on a batch takes longer than the card's, and has three stations. So a
// piece has enough batches to keep a thread busy for each of those, and one for the card.
constexpr int64_t kGpuBatchesInPiece = 12;
constexpr int32_t kThreadsOfGpu = 4;

EncodedRows slice(const EncodedRows& rows, const Model& model, Piece piece) {
  return {rows_of(rows.lists, piece), rows_of(rows.codes, piece, model.code_bytes()),
          rows_of(rows.vectors, piece, model.vector_bytes())};
}

class Insertion {
 public:
  Insertion(Change& change, const NewRows& rows, const NewIds& ids)
      : change_(change), table_(change.table()), rows_(rows), ids_(ids) {
    for (int32_t shard = 0; shard < table_.shards(); ++shard) {
      shard_rows_.push_back(table_.roster(shard).rows());
    }
  }

  // Most rows in one write().
  int64_t most_rows() const {
    Context& context = table_.context();
    if (context.has_gpus()) return kGpuBatchesInPiece * round_rows();
    return std::min(round_rows(), kRowsPerThreadInPiece * context.threads().threads());
  }

  void write(Piece rows, Call& call) {
    const std::vector<Part> parts = share_out(rows);
    const int32_t threads = threads_for(parts.size());
    if (std::ssize(desks_) < threads) desks_.resize(threads);
    AssemblyLine line(std::ssize(parts));
    table_.context().side_by_side(threads, call, [&](int32_t thread, Call& own_call) {
      line.work([&](int64_t job) { write_part(line, job, parts[job], desks_[thread], own_call); });
    });
    line.rethrow_failure();
    change_.note_write();
  }

 private:
  // The rows of one batch.
  struct Part {
    int32_t shard;
    Piece rows;
    int64_t previous;  // the number of the shard's part before it
  };

  // What a thread keeps from one part to the next.
  struct Desk {
    NewRows rows;  // its batch may refer to them
    std::vector<int64_t> ids;
    std::vector<Place> places;
    std::vector<uint32_t> lists;  // these three for replicas
    std::vector<uint8_t> codes;
    std::vector<uint8_t> vectors;
  };

  int64_t round_rows() const { return table_.batch_rows() * table_.shards(); }

  // Half of the threads are left to copy rows over the bus.
  int32_t threads_for(size_t parts) const {
    Context& context = table_.context();
    const int32_t most = (context.has_gpus() ? kThreadsOfGpu : 1) * table_.shards();
    const int32_t threads = std::clamp(context.threads().threads() / 2, table_.shards(), most);
    return static_cast<int32_t>(std::min<size_t>(threads, parts));
  }

  // In each round, a shard gets what it lacks of an even share of all rows, for as long as the new
  // ones last.
  std::vector<Part> share_out(Piece rows) {
    std::vector<Part> parts;
    std::vector<int64_t> latest(table_.shards(), AssemblyLine::kNoJob);
    int64_t next = rows.start;
    for_each_piece(rows.count, round_rows(), [&](Piece round) {
      const int64_t end = rows.start + round.end();
      for (int32_t shard = 0; shard < table_.shards(); ++shard) {
        const int64_t due = even_share(table_.rows() + end, table_.shards(), shard).count;
        const int64_t share = std::clamp<int64_t>(due - shard_rows_[shard], 0, end - next);
        for_each_piece(share, table_.batch_rows(), [&](Piece part) {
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
  void write_part(AssemblyLine& line, int64_t job, const Part& part, Desk& desk, Call& call) {
    call.checkpoint();
    const std::span<const int64_t> ids = ids_.of(part.rows, desk.ids);
    desk.places.resize(part.rows.count);
    std::unique_ptr<Batch> batch;
    line.station(job, part.previous, [&] { batch = make_batch(part, desk.rows, call); });
    line.station(job, part.previous,
                 [&] { change_.assign_places(part.shard, batch->lists(), ids, desk.places); });
    line.station(job, part.previous, [&] {
      batch->write(desk.places, ids);
      if (table_.devices() > table_.shards()) write_to_replicas(std::move(batch), ids, desk, call);
      batch.reset();
    });
    line.station(job, job - 1, [&] { change_.enter_ids(part.shard, ids, desk.places); });
  }

  std::unique_ptr<Batch> make_batch(const Part& part, NewRows& own, Call& call) {
    Store& store = change_.store(part.shard);
    if (const Rows* plain = std::get_if<Rows>(&rows_)) {
      return store.encode(own.emplace<Rows>(plain->slice(part.rows.start, part.rows.count)), call);
    }
    const EncodedRows encoded = slice(std::get<EncodedRows>(rows_), *table_.model(), part.rows);
    return store.adopt(own.emplace<EncodedRows>(encoded), call);
  }

  // Only the first device encodes, since another might round a row to another code.
  void write_to_replicas(std::unique_ptr<Batch> first, std::span<const int64_t> ids, Desk& desk,
                         Call& call) {
    desk.lists.assign(first->lists().begin(), first->lists().end());
    desk.codes.resize(ids.size() * table_.model()->code_bytes());
    desk.vectors.resize(ids.size() * table_.model()->vector_bytes());
    first->read(desk.codes, desk.vectors);
    first.reset();  // holding it while waiting for another device's scratch could deadlock

    const EncodedRows encoded{desk.lists, desk.codes, desk.vectors};
    table_.context().side_by_side(table_.devices() - 1, call, [&](int32_t i, Call& device_call) {
      change_.store(i + 1).adopt(encoded, device_call)->write(desk.places, ids);
    });
  }

  Change& change_;
  const Table& table_;
  const NewRows& rows_;
  const NewIds& ids_;
  std::vector<int64_t> shard_rows_;  // [shard], with the parts so far
  std::vector<Desk> desks_;          // [thread]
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
    insertion.write(piece, call);
    if (after_piece) after_piece(piece.end());
  });
  return change.commit(call);
}

}  // namespace gpuann
