#include "src/format/snapshot.hpp"

namespace gpuann {

RowCursor::RowCursor(const Snapshot& snapshot, Call& call)
    : snapshot_(snapshot),
      call_(call),
      piece_rows_(piece_rows(*snapshot.model())),
      ids_{.width = 1},
      codes_{.width = static_cast<size_t>(snapshot.model()->code_bytes())},
      vectors_{.width = snapshot.model()->vector_bytes()},
      nulls_{.width = snapshot.settings().attributes == 0 ? 0U : 1U},
      values_{.width = static_cast<size_t>(snapshot.settings().attributes)} {}

RowLoader::RowLoader(Index& index, const Model& model, int64_t rows, Call& call)
    : index_(index),
      call_(call),
      awaited_(rows),
      code_bytes_(model.code_bytes()),
      vector_bytes_(model.vector_bytes()),
      lists_(std::min(rows, piece_rows(model))),
      ids_(lists_.size()),
      codes_(lists_.size() * code_bytes_),
      vectors_(lists_.size() * vector_bytes_),
      attributes_(std::ssize(lists_), index.attributes()) {
  index.plan_for(rows);
}

bool RowLoader::add(uint32_t list, int64_t id) {
  lists_[held_] = list;
  ids_[held_] = id;
  ++held_;
  --awaited_;
  if (held_ < ids_.size() && awaited_ > 0) return false;

  const std::span<const int64_t> ids = std::span(ids_).first(held_);
  const EncodedRows rows{.lists = std::span(lists_).first(held_),
                         .codes = std::span(codes_).first(held_ * code_bytes_),
                         .vectors = std::span(vectors_).first(held_ * vector_bytes_)};
  index_.add_saved(rows, ids, attributes_.view().slice({0, std::ssize(ids)}), call_);
  held_ = 0;
  return true;
}

}  // namespace gpuann
