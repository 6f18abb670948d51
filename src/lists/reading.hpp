// Copying rows out of the inverted lists.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/base/pieces.hpp"
#include "src/lists/attributes.hpp"
#include "src/lists/inverted_lists.hpp"

namespace gpuann {

// Numbers the rows from 0, list after list by their first copies, however they are spread over
// devices. It holds until the lists change.
class RowOrder {
 public:
  explicit RowOrder(const InvertedLists& invlists);

  int64_t list_start(int32_t list) const { return starts_[list]; }

  // Appends where these rows are.
  void locate(Piece rows, std::vector<Location>& locations) const;

  // Where `count` different rows are, drawn at random.
  std::vector<Location> draw(int64_t count, uint64_t seed) const;

 private:
  const InvertedLists& invlists_;
  std::vector<int64_t> starts_;  // [lists + 1]
};

// Takes any number of rows, and reports no progress.
void read_rows(const InvertedLists& invlists, std::span<const Location> locations,
               const RowBuffers& out, Call& call);

// Rows in host memory, which is kept from one read to the next.
struct HostRows {
  void read(const InvertedLists& invlists, std::span<const Location> locations, Call& call);
  EncodedRows encoded() const { return {lists, codes, vectors}; }

  std::vector<uint32_t> lists;
  std::vector<int64_t> ids;
  std::vector<uint8_t> codes;
  std::vector<uint8_t> vectors;
  HostAttributes attributes;
};

// How many rows of this model to move at a time, so that a piece takes a few MiB, decoded or not.
int64_t piece_rows(const Model& model);

// Calls visit(piece, rows) for every row, a piece at a time. It may change `rows`.
template <class Visit>
void read_all_rows(const InvertedLists& invlists, Call& call, const Visit& visit) {
  const RowOrder order(invlists);
  std::vector<Location> locations;
  HostRows rows;
  for_each_piece(invlists.rows(), piece_rows(*invlists.model()), [&](Piece piece) {
    locations.clear();
    order.locate(piece, locations);
    rows.read(invlists, locations, call);
    visit(piece, rows);
  });
}

// Writes the vector of each id in the caller's space, and whether it was found. Those of absent
// ids are left as they are.
void read_vectors(const InvertedLists& invlists, std::span<const int64_t> ids,
                  std::span<float> vectors, std::span<uint8_t> found, Call& call);

// Copies rows into one flat list, where they can be searched exactly. The copy holds each row as
// decode_row() gives it, and takes the same queries as `invlists`.
std::unique_ptr<InvertedLists> flat_copy(const InvertedLists& invlists,
                                         std::span<const Location> locations, Call& call);

}  // namespace gpuann
