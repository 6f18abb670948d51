// One generation of a vector column in memory, shared by the connections of a process.
//
// The cache hears nothing of transactions. It remembers the changes that led to its state, and each
// reader compares them with the log that it sees. The rows named on either side since the last
// change in common are read again. That one rule covers commits from elsewhere, rollbacks, readers
// of old snapshots, and a file that was restored.
#pragma once

#include <deque>
#include <mutex>
#include <shared_mutex>
#include <tuple>

#include "plugins/sqlite/cache/row_index.hpp"

namespace gpuann::sqlite {

// The generation; and the element, dimension, metric and number of attributes. Those size buffers,
// so columns that share a cache must agree on them even if their file was tampered with.
using CacheKey = std::tuple<int64_t, Element, int32_t, int32_t, int32_t>;

class Cache {
 public:
  // The context must outlive it.
  Cache(const Context& context, CacheKey key) : context_(context), key_(key) {}

  const CacheKey& key() const { return key_; }

  // Calls `read` with the index as `storage` sees the table. Readers of one state run side by side.
  void use(VectorStorage& storage, const std::function<void(const RowIndex&)>& read);

 private:
  bool is_at(const Change& change) const;
  bool remembers(const Change& change) const;
  void catch_up(VectorStorage& storage);

  const Context& context_;
  const CacheKey key_;
  std::mutex turnstile_;  // held while waiting for the lock, or readers would starve a writer
  std::shared_mutex lock_;
  std::unique_ptr<RowIndex> index_;
  std::deque<Change> history_;  // ascending; it counts only while there is an index
};

}  // namespace gpuann::sqlite
