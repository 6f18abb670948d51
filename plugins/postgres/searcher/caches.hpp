// The indexes that the search process holds, and who may change them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "plugins/postgres/protocol.h"
#include "plugins/postgres/searcher/library.hpp"

namespace searcher {

class Caches {
  struct Cache;

 public:
  // The sole right to change one cache. Searches go on meanwhile.
  class Lease {
   public:
    Lease(Caches& caches, std::shared_ptr<Cache> cache);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    const SyncRequest& description() const;
    const Index& index() const;
    void set_index(Index index);
    void set_progress(const SyncProgress& progress);

    // Empties a cache that has proved too large, and refuses it for a while.
    void give_up(const std::string& reason);

   private:
    Caches& caches_;
    std::shared_ptr<Cache> cache_;
  };

  struct Sync {
    SyncProgress progress;
    std::unique_ptr<Lease> lease;  // null if the cache is new enough
  };

  struct Searchable {
    Index index;
    Shape shape;
  };

  explicit Caches(const Library& library) : library_(library) {}

  // Throws OUTCOME_BEHIND unless the cache is there, and new enough.
  Searchable find(const SearchRequest& request);

  // Waits while another connection has the lease, or until `cancel` is triggered.
  Sync begin_sync(const SyncRequest& request, const gpuann_cancel_token& cancel);

  // Runs `action`, and whenever it lacks memory unloads the cache that was used longest ago and
  // tries again. Leased caches stay, and so does the one that holds `needed`.
  template <class Action>
  auto making_room(const Action& action, const Index& needed = nullptr) {
    for (;;) {
      try {
        return action();
      } catch (const Failure& failure) {
        if (failure.outcome() != OUTCOME_TOO_LARGE || !unload_oldest(needed)) throw;
      }
    }
  }

  // Unloads the caches of indexes that have been dropped, rebuilt or rolled back.
  void unload_dropped();

  CacheReport report(const CacheKey& key);
  int32_t loaded_count();

 private:
  using Clock = std::chrono::steady_clock;
  using List = std::list<std::shared_ptr<Cache>>;

  List::iterator position_of(const CacheKey& key);
  std::shared_ptr<Cache> find_or_add(const SyncRequest& request);
  bool unload_oldest(const Index& needed);

  template <class Predicate>
  void unload_if(const Predicate& is_doomed);

  const Library& library_;
  std::mutex mutex_;  // guards the list and its caches
  std::condition_variable lease_ended_;
  List caches_;  // the most recently used first
};

}  // namespace searcher
