// Rowids take all 64 bits, but the library's ids are never negative.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

namespace gpuann::sqlite {

// An ordinary rowid is its own id, and costs nothing. The others borrow one from above those.
class RowidMap {
 public:
  int64_t insert(int64_t rowid) {
    if (const std::optional<int64_t> id = find(rowid)) return *id;
    rowids_[next_id_] = rowid;
    return ids_[rowid] = next_id_++;
  }

  // Gives the id that the row had, if it can have had one.
  std::optional<int64_t> erase(int64_t rowid) {
    const std::optional<int64_t> id = find(rowid);
    if (id && ids_.erase(rowid) != 0) rowids_.erase(*id);
    return id;
  }

  std::optional<int64_t> find(int64_t rowid) const {
    if (rowid >= 0 && rowid < kFirstBorrowedId) return rowid;
    const auto found = ids_.find(rowid);
    return found != ids_.end() ? std::optional(found->second) : std::nullopt;
  }

  int64_t rowid_of(int64_t id) const { return id < kFirstBorrowedId ? id : rowids_.at(id); }

 private:
  static constexpr int64_t kFirstBorrowedId = int64_t{1} << 62;

  int64_t next_id_ = kFirstBorrowedId;
  std::unordered_map<int64_t, int64_t> ids_;     // by rowid
  std::unordered_map<int64_t, int64_t> rowids_;  // by id
};

}  // namespace gpuann::sqlite
