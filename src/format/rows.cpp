#include "src/format/rows.hpp"

#include <cstring>

#include "src/base/half.hpp"
#include "src/format/validate.hpp"

namespace gpuann {

void widen_stored(VectorType type, std::span<const uint8_t> stored, std::span<float> components) {
  if (type == VectorType::f32) {
    std::memcpy(components.data(), stored.data(), components.size_bytes());
    return;
  }
  float scale = 0;
  std::memcpy(&scale, stored.data(), sizeof scale);
  for (size_t i = 0; i < components.size(); ++i) {
    uint16_t half = 0;
    std::memcpy(&half, &stored[sizeof scale + i * sizeof half], sizeof half);
    components[i] = scale * f16_to_float(half);
  }
}

RowCursor::RowCursor(const Snapshot& snapshot, Call& call)
    : snapshot_(snapshot),
      call_(call),
      piece_rows_(piece_rows(*snapshot.model())),
      ids_{.width = 1},
      codes_{.width = static_cast<size_t>(snapshot.model()->code_bytes())},
      vectors_{.width = snapshot.model()->vector_bytes()} {}

RowLoader::RowLoader(Index& index, const Model& model, int64_t rows, Call& call)
    : index_(index),
      model_(model),
      call_(call),
      awaited_(rows),
      code_bytes_(model.code_bytes()),
      vector_bytes_(model.vector_bytes()),
      lists_(std::min(rows, piece_rows(model))),
      ids_(lists_.size()),
      codes_(lists_.size() * code_bytes_),
      vectors_(lists_.size() * vector_bytes_) {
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
  check_rows(model_, ids, rows.codes, rows.vectors);
  index_.add_encoded(rows, ids, call_);
  held_ = 0;
  return true;
}

}  // namespace gpuann
