#include <algorithm>
#include <vector>

#include "src/base/pieces.hpp"
#include "src/index/index.hpp"
#include "src/index/table.hpp"

namespace gpuann {
namespace {

constexpr size_t kPieceBytes = size_t{8} << 20U;

// The rows that one shard has in a list, from some slot on.
struct Run {
  int32_t shard = 0;
  Piece slots;
};

// Within a list, the rows of shard 0 come first. The run starts `skipped` rows into the list.
Run run_in_list(const Table& table, uint32_t list, int64_t skipped) {
  int32_t shard = 0;
  while (skipped >= table.roster(shard).rows(list)) skipped -= table.roster(shard++).rows(list);
  return {shard, {skipped, table.roster(shard).rows(list) - skipped}};
}

// What one shard contributes to a read.
struct Wanted {
  std::vector<Place> places;
  std::vector<int64_t> rows;  // where each goes in the output
};

void scatter(std::span<const uint8_t> from, std::span<const int64_t> rows, size_t row_bytes,
             std::span<uint8_t> to) {
  for (size_t i = 0; i < rows.size(); ++i) {
    std::ranges::copy(from.subspan(i * row_bytes, row_bytes), to.begin() + rows[i] * row_bytes);
  }
}

void read_shard(const Table& table, int32_t shard, const Wanted& wanted, const RowBuffers& out,
                Call& call) {
  const size_t code_bytes = out.codes.empty() ? 0 : table.model()->code_bytes();
  const size_t vector_bytes = out.vectors.empty() ? 0 : table.model()->vector_bytes();
  if (code_bytes + vector_bytes == 0) return;

  const Store& store = table.store(shard);
  std::vector<uint8_t> codes;
  std::vector<uint8_t> vectors;
  for_each_piece(std::ssize(wanted.places), store.batch_rows(), [&](Piece piece) {
    const auto places = std::span(wanted.places).subspan(piece.start, piece.count);
    const auto rows = std::span(wanted.rows).subspan(piece.start, piece.count);
    if (rows.back() - rows.front() + 1 == piece.count) {  // they are in a row, so need no copy
      store.read(places, out.codes.subspan(rows.front() * code_bytes, piece.count * code_bytes),
                 out.vectors.subspan(rows.front() * vector_bytes, piece.count * vector_bytes),
                 call);
      return;
    }
    codes.resize(piece.count * code_bytes);
    vectors.resize(piece.count * vector_bytes);
    store.read(places, codes, vectors, call);
    scatter(codes, rows, code_bytes, out.codes);
    scatter(vectors, rows, vector_bytes, out.vectors);
  });
}

}  // namespace

Snapshot::Snapshot(const Index& index) : index_(index), lock_(index.mutex_), starts_{0} {
  const Table* table = index.table_.get();
  if (table == nullptr) return;
  for (int32_t list = 0; list < table->model()->lists(); ++list) {
    starts_.push_back(starts_.back() + table->list_rows(list));
  }
}

std::shared_ptr<const Model> Snapshot::model() const {
  return index_.table_ ? index_.table_->model() : nullptr;
}

void Snapshot::read(int64_t first, const RowBuffers& out, Call& call) const {
  if (out.count == 0) return;
  const Table& table = *index_.table_;
  std::vector<Wanted> wanted(table.shards());
  for (int64_t row = 0; row < out.count;) {
    const auto next_list = std::ranges::upper_bound(starts_, first + row);
    const auto list = static_cast<uint32_t>(next_list - starts_.begin() - 1);
    const Run run = run_in_list(table, list, first + row - starts_[list]);
    for (int64_t slot = run.slots.start; slot < run.slots.end() && row < out.count; ++slot, ++row) {
      const Place place{list, static_cast<uint32_t>(slot)};
      if (!out.lists.empty()) out.lists[row] = list;
      if (!out.ids.empty()) out.ids[row] = table.roster(run.shard).id_at(place);
      wanted[run.shard].places.push_back(place);
      wanted[run.shard].rows.push_back(row);
    }
  }
  for (int32_t shard = 0; shard < table.shards(); ++shard) {
    read_shard(table, shard, wanted[shard], out, call);
  }
}

int64_t piece_rows(const Model& model) {
  const size_t row_bytes =
      sizeof(uint32_t) + sizeof(int64_t) + model.code_bytes() + model.vector_bytes();
  return static_cast<int64_t>(kPieceBytes / row_bytes);
}

}  // namespace gpuann
