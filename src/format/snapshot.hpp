// The rows of an index on their way to and from a file. Files take them one at a time, in orders of
// their own; devices move them a piece at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "src/backend/model.hpp"
#include "src/base/call.hpp"
#include "src/index/index.hpp"
#include "src/lists/reading.hpp"

namespace gpuann {

enum class Saved : uint8_t { everything, no_rows };

// The index cannot change while this lives. Rows are numbered as in RowOrder.
class Snapshot {
 public:
  Snapshot(const Index& index, Saved saved, const Call& call)
      : view_(index, call, Reading::lengthy) {
    if (saved == Saved::everything && view_.rows() > 0) order_.emplace(*view_.invlists());
  }

  int32_t dimension() const { return view_.dimension(); }
  const Settings& settings() const { return view_.settings(); }

  // Before training it is null if there are no rows, and otherwise flat.
  std::shared_ptr<const Model> model() const {
    return view_.trained() || order_ ? view_.invlists()->model() : nullptr;
  }

  int64_t rows() const { return order_ ? view_.rows() : 0; }
  int64_t list_start(int32_t list) const { return order_ ? order_->list_start(list) : 0; }
  int64_t list_rows(int32_t list) const { return list_start(list + 1) - list_start(list); }

  // Copies out the rows numbered from `first`, any number of them. It reports no progress.
  void read(int64_t first, const RowBuffers& out, Call& call) const {
    if (!order_) return;
    std::vector<Location> locations;
    order_->locate({first, out.count}, locations);
    read_rows(*view_.invlists(), locations, out, call);
  }

 private:
  View view_;
  std::optional<RowOrder> order_;  // if there are rows
};

// Walks over the rows of a trained index, list after list. Each field has its own place in the
// walk, and is fetched from the device only if it is asked for.
class RowCursor {
 public:
  RowCursor(const Snapshot& snapshot, Call& call);

  int64_t next_id() { return next(ids_, &RowBuffers::ids)[0]; }
  std::span<const uint8_t> next_code() { return next(codes_, &RowBuffers::codes); }
  std::span<const uint8_t> next_vector() { return next(vectors_, &RowBuffers::vectors); }
  std::span<const uint8_t> next_nulls() { return next(nulls_, &RowBuffers::nulls); }
  std::span<const int64_t> next_values() { return next(values_, &RowBuffers::values); }

 private:
  template <class T>
  struct Field {
    size_t width = 0;  // elements in a row
    std::vector<T> piece = {};
    size_t used = 0;      // elements of the piece
    int64_t fetched = 0;  // rows of the index
  };

  template <class T>
  std::span<const T> next(Field<T>& field, std::span<T> RowBuffers::*destination) {
    if (field.width == 0) return {};
    if (field.used == field.piece.size()) {
      RowBuffers buffers{.count = std::min(piece_rows_, snapshot_.rows() - field.fetched)};
      field.piece.resize(buffers.count * field.width);
      buffers.*destination = field.piece;
      snapshot_.read(field.fetched, buffers, call_);
      field.fetched += buffers.count;
      field.used = 0;
    }
    field.used += field.width;
    return std::span(field.piece).subspan(field.used - field.width, field.width);
  }

  const Snapshot& snapshot_;
  Call& call_;
  int64_t piece_rows_;
  Field<int64_t> ids_;
  Field<uint8_t> codes_;
  Field<uint8_t> vectors_;
  Field<uint8_t> nulls_;
  Field<int64_t> values_;
};

// Adds a known number of rows from a file to an index made from `model`.
class RowLoader {
 public:
  RowLoader(Index& index, const Model& model, int64_t rows, Call& call);

  // Where to put the next row's code, vector and attributes, before add().
  std::span<uint8_t> code() { return std::span(codes_).subspan(held_ * code_bytes_, code_bytes_); }
  std::span<uint8_t> vector() {
    return std::span(vectors_).subspan(held_ * vector_bytes_, vector_bytes_);
  }
  std::span<uint8_t> nulls() { return rows_of(std::span(attributes_.nulls), next_row()); }
  std::span<int64_t> values() {
    return rows_of(std::span(attributes_.values), next_row(), index_.attributes());
  }

  // Gives true if the index now has every row so far, as it does after the last.
  bool add(uint32_t list, int64_t id);

 private:
  Piece next_row() const { return {static_cast<int64_t>(held_), 1}; }

  Index& index_;
  Call& call_;
  int64_t awaited_;
  size_t code_bytes_;
  size_t vector_bytes_;
  size_t held_ = 0;
  std::vector<uint32_t> lists_;
  std::vector<int64_t> ids_;
  std::vector<uint8_t> codes_;
  std::vector<uint8_t> vectors_;
  HostAttributes attributes_;
};

}  // namespace gpuann
