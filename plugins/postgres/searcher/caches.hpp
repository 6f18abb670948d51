// The indexes that the search process holds, and who may change them.
//
// Indexes that are in use must not keep pushing each other out. So one gets its vectors only if
// they fit beside all those in use, and otherwise its codes; on the CPU, if the GPU has no room
// even for those. To make room, idle indexes go first; then those in use that can come back
// smaller, as codes; and last any other. An index that was itself pushed out while in use may not
// take that last step, and is refused until there is room.
//
// Codes load several times faster than vectors. So a large index first gets a provisional cache of
// codes alone, which serves while a successor with the vectors is loaded beside it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "plugins/postgres/protocol.h"
#include "plugins/postgres/searcher/library.hpp"
#include "plugins/postgres/searcher/row_numbers.hpp"

namespace searcher {

class Caches {
  struct Cache;
  struct History;
  using Clock = std::chrono::steady_clock;

  // Which caches may be unloaded to make room. Each includes those before it.
  enum class Reach { none, idle, shrinkable, all };

  template <class Action, class FindRoom>
  static auto retry_while_short(const Action& action, const FindRoom& find_room) {
    for (;;) {
      try {
        return action();
      } catch (const Failure& failure) {
        if (failure.outcome() != OUTCOME_TOO_LARGE || !find_room()) throw;
      }
    }
  }

 public:
  // What a cache holds, once it has its model.
  struct Contents {
    Index index;
    std::shared_ptr<RowNumbers> numbers;
    gpuann_index_options options{};  // of the index with its vectors
    Form form = FORM_NONE;
    Place place = Place::usual;
    size_t code_bytes = 0;
  };

  // The sole right to change one cache, which its holder may share with helpers. Searches go on
  // meanwhile.
  class Lease {
   public:
    Lease(Caches& caches, std::shared_ptr<Cache> cache, bool in_background);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    const SyncRequest& description() const;
    Contents contents() const;

    // Sets the form and the place of the contents, for an index with these options. Throws
    // OUTCOME_TOO_LARGE if there is room for none.
    void choose_form(const gpuann_index_options& options);
    SyncProgress set_contents(Contents contents);
    void note_component(float magnitude);
    void count_encoded(int64_t rows);
    void set_progress(const SyncProgress& progress);

    // As Caches::making_room, but it takes only what this cache may, and also waits for the memory
    // of loads that began later.
    template <class Action>
    auto making_room(const Action& action) {
      return retry_while_short(
          action, [&] { return caches_.unload_oldest(nullptr, reach()) || await_other_loads(); });
    }

    // Empties a cache that has proved too large, and refuses that form of it for a while. Gives the
    // reply.
    Failure give_up(const Failure& failure);

   private:
    enum class Rank { alone, first, later };
    Rank rank_among_loads() const;
    bool await_other_loads();
    Reach reach() const;

    std::optional<Clock::time_point> short_since_;  // of memory
    Caches& caches_;
    std::shared_ptr<Cache> cache_;
    bool in_background_;
  };

  struct Sync {
    SyncProgress progress;
    std::shared_ptr<Lease> lease;  // null if the cache is new enough
  };

  struct Searchable {
    Index index;
    std::shared_ptr<RowNumbers> numbers;
    Shape shape;
    Form form;
    Place place;
    float largest_component;  // of any row that it has held
    bool awaits_vectors;
  };

  // `notify` hears of each index that is loaded, or is unloaded to make room.
  Caches(const Library& library, std::function<void(const Notice&)> notify)
      : library_(library), notify_(std::move(notify)) {}

  // Throws OUTCOME_BEHIND unless the cache is there, and new enough.
  Searchable find(const SearchRequest& request);

  // Waits while another connection has the lease, or until `cancel` is triggered.
  Sync begin_sync(SyncRequest request, const gpuann_cancel_token& cancel);

  // The one with this number in its SyncProgress. Throws if it has ended.
  std::shared_ptr<Lease> find_lease(uint64_t number);

  // Runs `action`, and whenever it lacks memory unloads a cache and
  // tries again. Leased caches stay, and so does the one that holds `needed`.
  template <class Action>
  auto making_room(const Action& action, const Index& needed) {
    return retry_while_short(action, [&] { return unload_oldest(needed, Reach::all); });
  }

  // The same for work that no query waits for. If its `need` is more than the whole budget it may
  // well fail anyway, so it then takes the room of idle caches only.
  template <class Action>
  auto making_room_for(const Memory& need, const Action& action) {
    const Reach reach = library_.fits(need) ? Reach::all : Reach::idle;
    return retry_while_short(action, [&] { return unload_oldest(nullptr, reach); });
  }

  // For the cache of a model that a trainer may have abandoned.
  void unload_unless_current(const CacheKey& key);

  // Each unloads caches whose file has been dropped, or replaced by a copy.
  void check_file(const CacheKey& key);
  void check_all_files();

  // The first leaves out all that the library would have to be asked.
  CacheReport brief_report(const CacheKey& key);
  CacheReport report(const CacheKey& key);
  int32_t loaded_count();

 private:
  using List = std::list<std::shared_ptr<Cache>>;

  struct ByFile {
    static auto fields(const CacheKey& key) {
      return std::tie(key.tablespace, key.database, key.file, key.build, key.model, key.stage);
    }
    bool operator()(const CacheKey& a, const CacheKey& b) const { return fields(a) < fields(b); }
  };

  // Before its model is sent. Throws OUTCOME_TOO_LARGE if no form of it could fit.
  void check_least_need(const SyncRequest& index) const;

  // These need the mutex held.
  static CacheReport describe(const Cache& cache);
  Memory memory_beside(const Cache& cache, Reach reach) const;
  bool can_hold_vectors(const Cache& cache, Reach reach, Memory extra = {}) const;
  bool can_hold_codes(const Cache& cache, Place place, Reach reach) const;
  bool would_improve(const Cache& cache) const;
  List::reverse_iterator find_victim(const Index& needed, Reach reach);
  List::iterator position_of(const CacheKey& key);
  std::shared_ptr<Cache> take(List::iterator position);
  std::shared_ptr<Cache> find_unless_replaced(const SyncRequest& request);
  std::shared_ptr<Cache> await_turn(std::unique_lock<std::mutex>& lock, const SyncRequest& request,
                                    const gpuann_cancel_token& cancel);
  bool has_room_for_successor(Cache& cache, Reach reach) const;
  std::shared_ptr<Cache> promote(const std::shared_ptr<Cache>& successor);
  template <class Predicate>
  List take_if(const Predicate& is_doomed);

  void unload_if_gone(const CacheKey& key);
  void unload_gone(const CacheKey& first, const CacheKey& last);
  bool unload_oldest(const Index& needed, Reach reach);

  const Library& library_;
  std::function<void(const Notice&)> notify_;
  std::mutex mutex_;  // guards the list and its caches
  std::condition_variable lease_ended_;
  List caches_;  // the most recently used first
  std::map<CacheKey, List::iterator, ByFile> positions_;
};

}  // namespace searcher
