#include "src/table/new_ids.hpp"

#include <algorithm>

#include "src/base/checks.hpp"

namespace gpuann {

NewIds::NewIds(std::span<const int64_t> ids, gpuann_status blame)
    : given_(ids), count_(std::ssize(ids)), least_(INT64_MAX), blame_(blame) {
  for (int64_t row = 0; row < count_; ++row) {
    const int64_t id = ids[row];
    if (id < 0) fail(blame, "id ", id, " of row ", row, " is negative, but ids must be 0 or more");
    least_ = std::min(least_, id);
    largest_ = std::max(largest_, id);
  }
}

NewIds::NewIds(int64_t last, int64_t count) : count_(count) {
  if (__builtin_add_overflow(last, count, &largest_)) {
    refuse("ids is NULL, but numbering ", count, " rows on from id ", last,
           " would pass the largest id, ", INT64_MAX);
  }
  least_ = last + 1;
}

std::span<const int64_t> NewIds::of(Piece rows, std::vector<int64_t>& buffer) const {
  if (!given_.empty()) return given_.subspan(rows.start, rows.count);
  buffer.resize(rows.count);
  for (int64_t i = 0; i < rows.count; ++i) buffer[i] = least_ + rows.start + i;
  return buffer;
}

}  // namespace gpuann
