#include "plugins/sqlite/cache/scan_index.hpp"

#include <algorithm>

namespace gpuann::sqlite {

ScanIndex::ScanIndex(VectorStorage& storage) : column_(storage.column()) {
  storage.visit_rows([this](const StoredRow& row) { put(row); });
}

void ScanIndex::reload(VectorStorage& storage, std::span<const int64_t> rowids) {
  const RowVisitor take = [this](const StoredRow& row) { put(row); };
  for (const int64_t rowid : rowids) {
    remove(rowid);
    storage.visit_row(rowid, take);
  }
}

void ScanIndex::put(const StoredRow& row) {
  const Bytes vector = row.vector();
  if (!slots_.emplace(row.rowid(), rowids_.size()).second) return;
  rowids_.push_back(row.rowid());
  vectors_.insert(vectors_.end(), vector.begin(), vector.end());
}

// The last row takes its slot.
void ScanIndex::remove(int64_t rowid) {
  const auto found = slots_.find(rowid);
  if (found == slots_.end()) return;
  const size_t slot = found->second;
  const size_t last = rowids_.size() - 1;
  std::memmove(&vectors_[slot * column_.bytes()], vector_at(last).data(), column_.bytes());
  rowids_[slot] = rowids_[last];
  slots_.at(rowids_[slot]) = slot;
  slots_.erase(found);
  rowids_.pop_back();
  vectors_.resize(last * column_.bytes());
}

Bytes ScanIndex::vector_at(size_t slot) const {
  return Bytes(vectors_).subspan(slot * column_.bytes(), column_.bytes());
}

std::vector<size_t> ScanIndex::slots_that_pass(const RowFilter& filter) const {
  std::vector<bool> is_listed(rowids_.size());
  for (const int64_t rowid : filter.rowids) {
    if (const auto found = slots_.find(rowid); found != slots_.end())
      is_listed[found->second] = true;
  }
  std::vector<size_t> slots;
  for (size_t slot = 0; slot < rowids_.size(); ++slot) {
    if (is_listed[slot] == filter.allows) slots.push_back(slot);
  }
  return slots;
}

std::vector<Hit> ScanIndex::search(Bytes queries, const SearchOptions& options,
                                   const gpuann_call_options* call_options) const {
  const std::vector<size_t> slots = slots_that_pass(options.filter);
  const int64_t k = std::min(options.k, std::ssize(slots));
  const int64_t count = queries.size() / column_.bytes();
  std::vector<std::pair<double, int64_t>> rows(slots.size());  // distances and rowids
  std::vector<Hit> hits;
  for (int64_t number = 0; number < count && k != 0; ++number) {
    if (call_options != nullptr &&
        call_options->progress(call_options->progress_user, "searching", number, count) != 0) {
      throw Error(SQLITE_INTERRUPT, "interrupted");
    }
    const Bytes query = queries.subspan(number * column_.bytes(), column_.bytes());
    std::ranges::transform(slots, rows.begin(), [&](size_t slot) {
      const double distance = column_.element == Element::bit
                                  ? static_cast<double>(hamming_distance(query, vector_at(slot)))
                                  : l1_distance(column_.element, query, vector_at(slot));
      return std::pair(distance, rowids_[slot]);
    });
    std::partial_sort(rows.begin(), rows.begin() + k, rows.end());
    for (int64_t i = 0; i < k; ++i) hits.push_back({number, rows[i].second, rows[i].first});
  }
  return hits;
}

IndexFacts ScanIndex::facts() const {
  constexpr size_t kBytesPerSlot = 48;  // its rowid, and about what the map takes for it
  IndexFacts facts;
  facts.info.rows = std::ssize(rowids_);
  facts.info.dimension = column_.dimension;
  facts.info.host_bytes = vectors_.capacity() + rowids_.size() * kBytesPerSlot;
  return facts;
}

}  // namespace gpuann::sqlite
