#include "plugins/sqlite/cache/cache.hpp"

#include <algorithm>

namespace gpuann::sqlite {
namespace {

template <class Lock>
Lock wait_in_turn(std::mutex& turnstile, std::shared_mutex& lock) {
  const std::lock_guard turn(turnstile);
  return Lock(lock);
}

}  // namespace

void Cache::use(VectorStorage& storage, const std::function<void(const RowIndex&)>& read) {
  const Change last = storage.table().last_change();
  {
    const auto shared = wait_in_turn<std::shared_lock<std::shared_mutex>>(turnstile_, lock_);
    if (is_at(last)) return read(*index_);
  }
  const auto alone = wait_in_turn<std::unique_lock<std::shared_mutex>>(turnstile_, lock_);
  if (!is_at(last)) catch_up(storage);
  read(*index_);
}

bool Cache::is_at(const Change& change) const {
  return index_ && !history_.empty() && history_.back().stamp == change.stamp;
}

bool Cache::remembers(const Change& change) const {
  const auto found = std::ranges::lower_bound(history_, change.number, {}, &Change::number);
  return index_ && found != history_.end() && found->stamp == change.stamp;
}

void Cache::catch_up(VectorStorage& storage) {
  if (index_ && index_->is_bloated()) index_.reset();
  std::optional<int64_t> common;  // the number of the last change that both sides have
  std::deque<Change> news;
  storage.table().visit_changes([&](const Change& change) {
    if (remembers(change)) common = change.number;
    if (!common) news.push_front(change);
    return !common;
  });

  // Held here meanwhile, so that a failure leaves no index that is half changed.
  std::unique_ptr<RowIndex> index = std::move(index_);
  if (common) {
    std::vector<int64_t> rowids;
    for (; !history_.empty() && history_.back().number > *common; history_.pop_back()) {
      rowids.push_back(history_.back().rowid);
    }
    for (const Change& change : news) rowids.push_back(change.rowid);
    std::ranges::sort(rowids);
    rowids.erase(std::unique(rowids.begin(), rowids.end()), rowids.end());
    index->reload(storage, rowids);
  } else {
    history_.clear();
    index.reset();
    index = RowIndex::load(storage, context_);
  }
  history_.insert(history_.end(), news.begin(), news.end());
  const int64_t kept = changes_to_keep(index->facts().info.rows);
  while (std::ssize(history_) > kept) history_.pop_front();
  index_ = std::move(index);
}

}  // namespace gpuann::sqlite
