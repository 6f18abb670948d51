// Files take rows one at a time, in orders of their own; devices move them a piece at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/backend/model.hpp"
#include "src/base/call.hpp"
#include "src/format/snapshot.hpp"

namespace gpuann {

// Walks over the rows of a trained index, list after list. Each field has its own place in the
// walk, and is fetched from the device only if it is asked for.
class RowCursor {
 public:
  RowCursor(const Snapshot& snapshot, Call& call);

  int64_t next_id() { return next(ids_, &RowBuffers::ids)[0]; }
  std::span<const uint8_t> next_code() { return next(codes_, &RowBuffers::codes); }
  std::span<const uint8_t> next_vector() { return next(vectors_, &RowBuffers::vectors); }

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
};

// Adds a known number of rows from a file to an index made from `model`.
class RowLoader {
 public:
  RowLoader(Index& index, const Model& model, int64_t rows, Call& call);

  // Where to put the next row's code and vector, before add().
  std::span<uint8_t> code() { return std::span(codes_).subspan(held_ * code_bytes_, code_bytes_); }
  std::span<uint8_t> vector() {
    return std::span(vectors_).subspan(held_ * vector_bytes_, vector_bytes_);
  }

  // Gives true if the index now has every row so far, as it does after the last.
  bool add(uint32_t list, int64_t id);

 private:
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
};

}  // namespace gpuann
