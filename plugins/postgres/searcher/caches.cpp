#include "plugins/postgres/searcher/caches.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "plugins/postgres/searcher/cache.hpp"
#include "plugins/postgres/searcher/warm_list.hpp"

namespace searcher {
namespace {

bool is_same_file(const CacheKey& a, const CacheKey& b) {
  return a.file == b.file && a.database == b.database && a.tablespace == b.tablespace;
}

bool has_later_model(const CacheKey& a, const CacheKey& b) {
  return is_same_file(a, b) && a.build == b.build && a.model > b.model;
}

bool replaces(const CacheKey& current, const CacheKey& other) {
  return has_later_model(current, other) ||
         (is_same_file(current, other) && current.build != other.build);
}

CacheKey successor_of(CacheKey key) {
  key.stage = 1;
  return key;
}

}  // namespace

Caches::Lease::Lease(Caches& caches, std::shared_ptr<Cache> cache, bool in_background)
    : caches_(caches), cache_(std::move(cache)), in_background_(in_background) {
  cache_->is_leased = true;
  cache_->leased_at = Clock::now();
}

Caches::Lease::~Lease() {
  const std::lock_guard lock(caches_.mutex_);
  cache_->is_leased = false;
  if (!cache_->contents.index) cache_->contents.form = FORM_NONE;  // it was chosen in vain
  caches_.lease_ended_.notify_all();
}

const SyncRequest& Caches::Lease::description() const { return cache_->description; }

Caches::Contents Caches::Lease::contents() const {
  const std::lock_guard lock(caches_.mutex_);
  return cache_->contents;
}

SyncProgress Caches::Lease::set_contents(Contents contents) {
  const std::lock_guard lock(caches_.mutex_);
  std::swap(cache_->contents, contents);
  return cache_->progress_for_reply();
}

void Caches::Lease::count_encoded(int64_t rows) {
  const std::lock_guard lock(caches_.mutex_);
  if (cache_->contents.code_bytes != 0) cache_->encoded_rows += rows;
}

void Caches::Lease::note_component(float magnitude) {
  const std::lock_guard lock(caches_.mutex_);
  cache_->largest_component = std::max(cache_->largest_component, magnitude);
}

void Caches::Lease::set_progress(const SyncProgress& progress) {
  std::shared_ptr<Cache> replaced;
  std::unique_lock lock(caches_.mutex_);
  if (!in_background_) cache_->in_use_until = Clock::now() + kIdleTime;
  const bool ends_load = std::exchange(cache_->progress, progress).clock == 0 && progress.clock > 0;
  if (!ends_load) return;
  if (cache_->is_successor()) {
    replaced = caches_.promote(cache_);
    lock.unlock();
    return;
  }
  ++cache_->history->loads;
  cache_->history->logged_refusal.clear();
  lock.unlock();
  list_as_warm(cache_->description);
  caches_.notify_(notice_of(cache_->description, true));
}

Caches::List::iterator Caches::position_of(const CacheKey& key) {
  const auto found = positions_.find(key);
  return found != positions_.end() ? found->second : caches_.end();
}

std::shared_ptr<Caches::Cache> Caches::take(List::iterator position) {
  std::shared_ptr<Cache> cache = std::move(*position);
  positions_.erase(cache->description.key);
  caches_.erase(position);
  return cache;
}

// Gives the cache whose place it takes, to be freed once the mutex is released.
std::shared_ptr<Caches::Cache> Caches::promote(const std::shared_ptr<Cache>& successor) {
  CacheKey& key = successor->description.key;
  const auto position = position_of(key);
  if (position == caches_.end() || *position != successor) return nullptr;
  positions_.erase(key);
  key.stage = 0;
  const auto old_position = position_of(key);
  std::shared_ptr<Cache> old = old_position != caches_.end() ? take(old_position) : nullptr;
  positions_[key] = position;
  if (old) {
    successor->searches = old->searches;
    successor->in_use_until = std::max(successor->in_use_until, old->in_use_until);
  }
  return old;
}

Caches::Searchable Caches::find(const SearchRequest& request) {
  std::unique_lock lock(mutex_);
  const auto position = position_of(request.key);
  if (position == caches_.end() || !(*position)->contents.index ||
      (*position)->progress.clock < request.clock) {
    lock.unlock();
    throw Failure(OUTCOME_BEHIND, "other indexes keep pushing it out of memory");
  }
  caches_.splice(caches_.begin(), caches_, position);
  Cache& cache = **position;
  cache.searches += request.count;
  cache.in_use_until = Clock::now() + kIdleTime;
  const auto successor =
      cache.is_provisional ? position_of(successor_of(request.key)) : caches_.end();
  const bool is_being_succeeded = successor != caches_.end() && (*successor)->is_leased;
  return {cache.contents.index,
          cache.contents.numbers,
          cache.description.shape,
          cache.contents.form,
          cache.contents.place,
          cache.largest_component,
          cache.is_provisional && !is_being_succeeded};
}

// Its indexes are freed with the list, or when the last search that holds one ends.
template <class Predicate>
Caches::List Caches::take_if(const Predicate& is_doomed) {
  List doomed;
  for (auto next = caches_.begin(); next != caches_.end();) {
    const auto position = next++;
    if (is_doomed(**position)) doomed.push_back(take(position));
  }
  return doomed;
}

// A backend may have read the metapage just before a new model came into use.
std::shared_ptr<Caches::Cache> Caches::find_unless_replaced(const SyncRequest& request) {
  const bool is_replaced = std::ranges::any_of(caches_, [&](const auto& cache) {
    return cache->is_current && has_later_model(cache->description.key, request.key);
  });
  if (is_replaced) throw Failure(OUTCOME_BEHIND, "the index keeps being trained anew");
  auto position = position_of(request.key);
  if (position == caches_.end()) {
    const auto kin = std::ranges::find_if(caches_, [&](const auto& cache) {
      const CacheKey& key = cache->description.key;
      return is_same_file(key, request.key) && key.build == request.key.build;
    });
    auto history = kin != caches_.end() ? (*kin)->history : std::make_shared<History>();
    position =
        caches_.insert(caches_.begin(), std::make_shared<Cache>(request, std::move(history)));
    positions_[request.key] = position;
  }
  std::shared_ptr<Cache> cache = *position;
  cache->is_current |= request.purpose != SYNC_SPARE;
  return cache;
}

// Waits while another has the lease, unless the cache is new enough.
std::shared_ptr<Caches::Cache> Caches::await_turn(std::unique_lock<std::mutex>& lock,
                                                  const SyncRequest& request,
                                                  const gpuann_cancel_token& cancel) {
  for (;;) {
    std::shared_ptr<Cache> cache = find_unless_replaced(request);
    cache->rows = request.rows;
    const Reach reach = request.purpose == SYNC_IN_BACKGROUND ? Reach::none : Reach::idle;
    if (request.prefers_codes != 0) cache->is_provisional = false;
    if (request.purpose != SYNC_FOR_QUERY && cache->is_provisional && cache->progress.clock > 0) {
      SyncRequest whole = request;
      whole.key = successor_of(request.key);
      const bool has_begun = position_of(whole.key) != caches_.end() &&
                             (*position_of(whole.key))->state() == CACHE_LOADING;
      if (has_begun || has_room_for_successor(*cache, reach)) {
        cache = find_unless_replaced(whole);
      } else {
        log_event(request, kHeldAsCodes);
      }
    }
    if (!cache->is_leased || cache->progress.clock >= request.clock) return cache;
    if (request.purpose == SYNC_FOR_LATER) throw Failure(OUTCOME_FAILED, "it is being loaded");
    cache.reset();
    lease_ended_.wait_for(lock, kCheckInterval);
    if (__atomic_load_n(&cancel.triggered, __ATOMIC_RELAXED) != 0) {
      throw Failure(OUTCOME_FAILED, "cancelled");
    }
  }
}

Caches::Sync Caches::begin_sync(SyncRequest request, const gpuann_cancel_token& cancel) {
  List retired;
  Index emptied;
  std::unique_lock lock(mutex_);
  find_unless_replaced(request);
  if (request.purpose != SYNC_SPARE) {
    retired =
        take_if([&](const Cache& other) { return replaces(request.key, other.description.key); });
  }
  std::shared_ptr<Cache> cache = await_turn(lock, request, cancel);
  request.key = cache->description.key;
  if (request.purpose == SYNC_PREWARM && cache->contents.index && !cache->is_leased &&
      has_codes(cache->contents.options) && !cache->is_provisional && !cache->is_successor()) {
    const bool is_altered = request.prefers_codes != cache->description.prefers_codes;
    if (is_altered || would_improve(*cache)) {
      emptied = cache->empty();
    }
  }
  if (cache->progress.clock >= request.clock) return {cache->progress_for_reply(), nullptr};

  if (!cache->contents.index) {
    if (Clock::now() < cache->refused_until) throw Failure(OUTCOME_TOO_LARGE, cache->refusal);
    try {
      check_least_need(request);
    } catch (const Failure& failure) {
      if (failure.outcome() == OUTCOME_TOO_LARGE) cache->refuse(failure.what());
      throw;
    }
    // Its options may have been altered since it was last loaded.
    cache = *position_of(request.key) = std::make_shared<Cache>(request, cache->history);
    cache->is_current = request.purpose != SYNC_SPARE;
  }
  auto lease = std::make_shared<Lease>(*this, cache, request.purpose == SYNC_IN_BACKGROUND);
  cache->lease = lease;
  return {cache->progress_for_reply(), std::move(lease)};
}

std::shared_ptr<Caches::Lease> Caches::find_lease(uint64_t number) {
  const std::lock_guard lock(mutex_);
  for (const auto& cache : caches_) {
    if (cache->progress_for_reply().lease != number) continue;
    if (auto lease = cache->lease.lock()) return lease;
  }
  throw Failure(OUTCOME_FAILED, "the sync has ended");
}

void Caches::unload_unless_current(const CacheKey& key) {
  std::shared_ptr<Cache> doomed;
  const std::lock_guard lock(mutex_);
  const auto position = position_of(key);
  if (position != caches_.end() && !(*position)->is_current) doomed = take(position);
}

void Caches::unload_if_gone(const CacheKey& key) {
  std::unique_lock lock(mutex_);
  auto position = position_of(key);
  if (position == caches_.end()) return;
  const std::shared_ptr<Cache> cache = *position;
  lock.unlock();
  if (!cache->file.is_gone()) return;

  const std::lock_guard relock(mutex_);
  position = position_of(key);
  if (position != caches_.end() && *position == cache) take(position);
}

void Caches::unload_gone(const CacheKey& first, const CacheKey& last) {
  std::vector<CacheKey> keys;
  std::unique_lock lock(mutex_);
  const auto end = positions_.upper_bound(last);
  for (auto each = positions_.lower_bound(first); each != end; ++each) keys.push_back(each->first);
  lock.unlock();
  for (const CacheKey& key : keys) unload_if_gone(key);
}

// Under every model, since a later one would make the key's look replaced.
void Caches::check_file(const CacheKey& key) {
  unload_gone({0, key.tablespace, key.database, key.file, 0, 0},
              {UINT64_MAX, key.tablespace, key.database, key.file, UINT32_MAX, UINT64_MAX});
}

void Caches::check_all_files() {
  unload_gone({}, {UINT64_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT64_MAX});
}

CacheReport Caches::describe(const Cache& cache) {
  CacheReport report{};
  report.state = cache.state();
  report.form = cache.progress_for_reply().form;
  report.is_on_cpu = cache.contents.place == Place::cpu ? 1 : 0;
  report.searches = cache.searches;
  report.encoded_rows = cache.encoded_rows;
  report.loads = cache.history->loads;
  report.evictions = cache.history->evictions;
  return report;
}

CacheReport Caches::brief_report(const CacheKey& key) {
  const std::lock_guard lock(mutex_);
  const auto position = position_of(key);
  return position != caches_.end() ? describe(**position) : CacheReport{};
}

CacheReport Caches::report(const CacheKey& key) {
  std::unique_lock lock(mutex_);
  const auto position = position_of(key);
  if (position == caches_.end()) return {};
  CacheReport report = describe(**position);
  const Index index = (*position)->contents.index;
  lock.unlock();
  if (!index) return report;

  const gpuann_index_info info = library_.index_info(index);
  report.rows = info.rows;
  report.merged_searches = info.merged_searches;
  report.gpu_bytes = info.gpu_model_bytes + info.gpu_row_bytes + info.gpu_vector_bytes;
  report.host_bytes = info.host_bytes;
  return report;
}

int32_t Caches::loaded_count() {
  const std::lock_guard lock(mutex_);
  return static_cast<int32_t>(std::ranges::count(caches_, CACHE_LOADED, &Cache::state));
}

}  // namespace searcher
