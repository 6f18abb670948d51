// Copying rows out of a table.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/base/pieces.hpp"
#include "src/table/table.hpp"

namespace gpuann {

// Numbers the rows from 0, list after list, however they are spread over devices. It holds until
// the table changes.
class RowOrder {
 public:
  explicit RowOrder(const Table& table);

  int64_t list_start(int32_t list) const { return starts_[list]; }

  // Appends where these rows are.
  void locate(Piece rows, std::vector<Location>& locations) const;

  // Where `count` different rows are, drawn at random.
  std::vector<Location> draw(int64_t count, uint64_t seed) const;

 private:
  const Table& table_;
  std::vector<int64_t> starts_;  // [lists + 1]
};

// Room for rows in the form of EncodedRows, and for their ids. An empty span is skipped.
struct RowBuffers {
  int64_t count = 0;
  std::span<uint32_t> lists = {};
  std::span<int64_t> ids = {};
  std::span<uint8_t> codes = {};
  std::span<uint8_t> vectors = {};
};

// Takes any number of rows, and reports no progress.
void read_rows(const Table& table, std::span<const Location> locations, const RowBuffers& out,
               Call& call);

// Rows in host memory, which is kept from one read to the next.
struct HostRows {
  void read(const Table& table, std::span<const Location> locations, Call& call);
  EncodedRows encoded() const { return {lists, codes, vectors}; }

  std::vector<uint32_t> lists;
  std::vector<int64_t> ids;
  std::vector<uint8_t> codes;
  std::vector<uint8_t> vectors;
};

// How many rows of this model to move at a time, so that a piece takes a few MiB, decoded or not.
int64_t piece_rows(const Model& model);

// Calls visit(piece, rows) for every row of the table, a piece at a time. It may change `rows`.
template <class Visit>
void read_all_rows(const Table& table, Call& call, const Visit& visit) {
  const RowOrder order(table);
  std::vector<Location> locations;
  HostRows rows;
  for_each_piece(table.rows(), piece_rows(*table.model()), [&](Piece piece) {
    locations.clear();
    order.locate(piece, locations);
    rows.read(table, locations, call);
    visit(piece, rows);
  });
}

// Writes the vector of each id in the caller's space, and whether it was found. Those of absent
// ids are left as they are.
void read_vectors(const Table& table, std::span<const int64_t> ids, std::span<float> vectors,
                  std::span<uint8_t> found, Call& call);

}  // namespace gpuann
