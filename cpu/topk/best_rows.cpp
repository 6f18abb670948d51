#include "cpu/topk/best_rows.hpp"

#include <algorithm>
#include <tuple>

#include "cpu/topk/select.hpp"
#include "src/base/sync/spin.hpp"

namespace gpuann::cpu {

void BestRows::offer(std::span<const ScoredRow> rows, float bound, Selector& selector) {
  const auto lock = lock_briefly(mutex_);
  bound_.store(std::min(bound, this->bound()), std::memory_order_relaxed);
  rows_.reserve(capacity(selector.k));
  while (!rows.empty()) {
    const size_t count = std::min(rows.size(), capacity(selector.k) - rows_.size());
    rows_.resize(rows_.size() + count);
    std::copy_n(rows.begin(), count, rows_.end() - count);
    rows = rows.subspan(count);
    if (std::ssize(rows_) == capacity(selector.k)) prune(selector);
  }
}

void BestRows::take(Metric metric, Selector& selector, std::vector<Hit>& hits) {
  if (std::ssize(rows_) > selector.k) prune(selector);
  hits.resize(rows_.size());
  for (size_t i = 0; i < hits.size(); ++i) {
    hits[i] = {row_score(metric, rows_[i].score), selector.lists.id(rows_[i].place),
               rows_[i].place};
  }
}

// Leaves exactly k.
void BestRows::prune(Selector& selector) {
  selector.scores.resize(rows_.size());
  std::ranges::transform(rows_, selector.scores.begin(), &ScoredRow::score);
  const float last = value_at_rank(selector.scores, selector.k - 1);
  bound_.store(std::min(last, bound()), std::memory_order_relaxed);
  int64_t kept = 0;
  for (const ScoredRow row : rows_) {
    rows_[kept] = row;
    kept += static_cast<int64_t>(row.score <= last);  // a branch would be mispredicted
  }
  if (kept > selector.k) {
    const auto key = [&](const ScoredRow& row) {
      return std::tuple(row.score, selector.lists.id(row.place), row.place.list);
    };
    std::ranges::nth_element(rows_.begin(), rows_.begin() + selector.k, rows_.begin() + kept, {},
                             key);
  }
  rows_.resize(selector.k);
}

}  // namespace gpuann::cpu
