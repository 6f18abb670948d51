#include "plugins/postgres/searcher/caches.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include "plugins/postgres/searcher/held_file.hpp"
#include "plugins/postgres/searcher/warm_list.hpp"

namespace searcher {
namespace {

using namespace std::chrono_literals;

// A load that runs out of memory has pushed every other index out, so it is not tried again soon.
constexpr auto kRefusalTime = 30s;
constexpr auto kIdleTime = 60s;  // after which an index is no longer in use
constexpr auto kGivingWayTime = 1s;
constexpr auto kLongestWaitForLoads = 10s;
constexpr auto kLongestWaitForSearches = 1s;
constexpr auto kCheckInterval = 100ms;

constexpr const char* kHeldAsCodes =
    "is held as codes alone, since there is no room for its vectors";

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

bool has_codes(const gpuann_index_options& options) { return options.kind != GPUANN_KIND_FLAT; }

Form smallest_form(const gpuann_index_options& options) {
  return has_codes(options) ? FORM_CODES : FORM_VECTORS;
}

// Before its model is sent. Throws OUTCOME_TOO_LARGE if no form of it could fit.
void check_least_need(const Library& library, const SyncRequest& index) {
  const auto need = [&](Place place) {
    return library.estimate(index.shape.dimension, index.options, smallest_form(index.options),
                            place, index.rows);
  };
  if (library.has_gpu() && has_codes(index.options) && library.fits(need(Place::cpu))) return;
  library.check_fit(need(Place::usual));
}

CacheKey successor_of(CacheKey key) {
  key.stage = 1;
  return key;
}

Notice notice_of(const SyncRequest& index, bool is_loaded) {
  return {index.key.database, index.table, index.oid, is_loaded ? 1U : 0U};
}

void log_event(const SyncRequest& index, const std::string& event) {
  std::fprintf(stderr, "gpuann_searcher: index \"%.*s\" of database %u %s\n",
               static_cast<int>(sizeof index.name), index.name, index.key.database, event.c_str());
}

}  // namespace

// What the caches of one index share, whatever their models.
struct Caches::History {
  Clock::time_point codes_until;      // since its vectors outgrew the memory
  Clock::time_point cpu_until;        // since its codes outgrew the GPU
  Clock::time_point displaced_until;  // since it was pushed out, or kept out, while in use
  int64_t loads = 0;
  int64_t evictions = 0;
  std::string logged_refusal;
};

struct Caches::Cache {
  Cache(const SyncRequest& request, std::shared_ptr<History> shared)
      : description(request),
        file({request.path, strnlen(request.path, sizeof request.path)}),
        history(std::move(shared)),
        rows(request.rows) {}

  CacheState state() const {
    if (progress.clock > 0) return CACHE_LOADED;
    if (contents.index || is_leased) return CACHE_LOADING;
    return refusal.empty() ? CACHE_UNLOADED : CACHE_TOO_LARGE;
  }

  SyncProgress progress_for_reply() const {
    SyncProgress reply = progress;
    reply.form = contents.index ? contents.form : FORM_NONE;
    reply.code_bytes = contents.code_bytes;
    reply.lease = leased_at.time_since_epoch().count();
    return reply;
  }

  Memory memory_in(Form form, const Library& library, Place place = Place::usual) const {
    return library.estimate(description.shape.dimension, contents.options, form, place, rows);
  }

  bool is_successor() const { return description.key.stage != 0; }
  bool is_in_use() const { return is_leased || Clock::now() < in_use_until; }
  bool can_shrink() const { return contents.form == FORM_VECTORS && has_codes(contents.options); }

  void refuse(const std::string& reason) {
    refusal = reason;
    if (std::exchange(history->logged_refusal, reason).empty()) {
      log_event(description, "is not loaded: " + reason);
    }
  }

  // Gives the index, to be freed once the mutex is released.
  Index empty() {
    progress = {};
    is_provisional = false;
    searches = encoded_rows = 0;
    return std::exchange(contents, {}).index;
  }

  SyncRequest description;  // never changes, but for its key's stage
  HeldFile file;
  std::shared_ptr<History> history;
  int64_t rows;  // in the pages, when a sync last began
  Contents contents;
  SyncProgress progress{};
  float largest_component = 0;
  bool is_current = false;  // its model is known to be in use
  bool is_provisional = false;
  bool is_leased = false;
  std::weak_ptr<Lease> lease;
  Clock::time_point leased_at;
  Clock::time_point in_use_until;
  int64_t searches = 0;
  int64_t encoded_rows = 0;
  std::string refusal;  // why it is too large
  Clock::time_point refused_until;
};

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

// What the others would need if they gave up all that is within `reach`.
Memory Caches::memory_beside(const Cache& cache, Reach reach) const {
  Memory memory;
  for (const auto& other : caches_) {
    if (other.get() == &cache || other->contents.form == FORM_NONE) continue;
    if (reach != Reach::none && !other->is_in_use()) continue;
    const bool shrinks = reach == Reach::shrinkable && other->can_shrink();
    memory = memory + other->memory_in(shrinks ? FORM_CODES : other->contents.form, library_,
                                       other->contents.place);
  }
  return memory;
}

bool Caches::can_hold_vectors(const Cache& cache, Reach reach, Memory extra) const {
  return cache.description.prefers_codes == 0 && Clock::now() >= cache.history->codes_until &&
         library_.fits(cache.memory_in(FORM_VECTORS, library_) + memory_beside(cache, reach) +
                       extra);
}

bool Caches::can_hold_codes(const Cache& cache, Place place, Reach reach) const {
  const bool is_open =
      place == Place::cpu ? library_.has_gpu() : Clock::now() >= cache.history->cpu_until;
  return is_open && has_codes(cache.contents.options) &&
         library_.fits(cache.memory_in(FORM_CODES, library_, place) + memory_beside(cache, reach));
}

// Whether it would now be loaded in a faster form, or place.
bool Caches::would_improve(const Cache& cache) const {
  if (cache.contents.place == Place::cpu) return can_hold_codes(cache, Place::usual, Reach::idle);
  return cache.contents.form == FORM_CODES && can_hold_vectors(cache, Reach::idle);
}

// If it has none, the codes are there to stay.
bool Caches::has_room_for_successor(Cache& cache, Reach reach) const {
  cache.is_provisional = can_hold_vectors(cache, reach, cache.memory_in(FORM_CODES, library_));
  return cache.is_provisional;
}

Caches::Reach Caches::Lease::reach() const {
  const std::lock_guard lock(caches_.mutex_);
  if (in_background_) return Reach::none;
  if (cache_->can_shrink() || cache_->is_successor()) return Reach::idle;
  return Clock::now() < cache_->history->displaced_until ? Reach::shrinkable : Reach::all;
}

void Caches::Lease::choose_form(const gpuann_index_options& options) {
  const Reach most = reach();
  const Library& library = caches_.library_;
  const std::lock_guard lock(caches_.mutex_);
  Cache& cache = *cache_;
  cache.contents.options = options;
  cache.contents.place = Place::usual;
  const Reach gentle = std::min(most, Reach::idle);
  if (cache.is_successor() || (cache.description.takes_codes_first != 0 && has_codes(options) &&
                               caches_.has_room_for_successor(cache, gentle))) {
    cache.contents.form = cache.is_successor() ? FORM_VECTORS : FORM_CODES;
    return;
  }
  const bool has_room = caches_.can_hold_vectors(cache, gentle);
  if (!has_room &&
      !caches_.can_hold_codes(cache, Place::usual, std::min(most, Reach::shrinkable)) &&
      caches_.can_hold_codes(cache, Place::cpu, gentle)) {
    log_event(cache.description, "is searched on the CPU, since the GPU has no room for its codes");
    cache.contents.form = FORM_CODES;
    cache.contents.place = Place::cpu;
    return;
  }
  const Form form = has_room ? FORM_VECTORS : smallest_form(options);
  const Memory need = cache.memory_in(form, library);
  library.check_fit(need);
  if (most != Reach::all && !library.fits(need + caches_.memory_beside(cache, most))) {
    if (!in_background_) cache.history->displaced_until = Clock::now() + kIdleTime;
    throw Failure(OUTCOME_TOO_LARGE, "there is no room for it beside the indexes that are in use");
  }
  if (form == FORM_CODES && cache.description.prefers_codes == 0) {
    log_event(cache.description, kHeldAsCodes);
  }
  cache.contents.form = form;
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

// Of several loads that do not fit together the earliest waits, and the others give way.
bool Caches::Lease::await_other_loads() {
  std::unique_lock lock(caches_.mutex_);
  const auto now = Clock::now();
  if (!short_since_) short_since_ = now;
  if (rank_among_loads() != Rank::first || now > *short_since_ + kLongestWaitForLoads) return false;
  caches_.lease_ended_.wait_for(lock, kCheckInterval);
  return true;
}

Caches::Lease::Rank Caches::Lease::rank_among_loads() const {
  Rank rank = Rank::alone;
  for (const auto& other : caches_.caches_) {
    if (other == cache_ || !other->is_leased) continue;
    if (other->leased_at < cache_->leased_at) return Rank::later;
    rank = Rank::first;
  }
  return rank;
}

Failure Caches::Lease::give_up(const Failure& failure) {
  Index emptied;
  const std::lock_guard lock(caches_.mutex_);
  const bool can_shrink = cache_->can_shrink() || cache_->is_successor();
  const Contents& held = cache_->contents;
  const bool can_move = caches_.library_.has_gpu() && held.form == FORM_CODES &&
                        held.place == Place::usual && Clock::now() >= cache_->history->cpu_until;
  emptied = cache_->empty();
  if (can_shrink || can_move) {
    cache_->history->codes_until = Clock::now() + kRefusalTime;
    if (can_move) cache_->history->cpu_until = cache_->history->codes_until;
    return {OUTCOME_BEHIND, failure.what()};
  }
  if (in_background_) return failure;  // a query may still make room for it
  cache_->refuse(failure.what());
  cache_->refused_until =
      Clock::now() + (rank_among_loads() == Rank::later ? kGivingWayTime : kRefusalTime);
  return failure;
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
      check_least_need(library_, request);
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

// The one that was used longest ago, of the nearest reach that has any.
Caches::List::reverse_iterator Caches::find_victim(const Index& needed, Reach reach) {
  for (const Reach step : {Reach::idle, Reach::shrinkable, Reach::all}) {
    if (step > reach) break;
    const auto oldest = std::find_if(caches_.rbegin(), caches_.rend(), [&](const auto& cache) {
      if (!cache->contents.index || cache->contents.index == needed || cache->is_leased) {
        return false;
      }
      return step == Reach::all ||
             (step == Reach::idle ? !cache->is_in_use() : cache->can_shrink());
    });
    if (oldest != caches_.rend()) return oldest;
  }
  return caches_.rend();
}

bool Caches::unload_oldest(const Index& needed, Reach reach) {
  std::unique_lock lock(mutex_);
  const auto position = find_victim(needed, reach);
  if (position == caches_.rend()) return false;
  const std::shared_ptr<Cache> victim = *position;
  const bool is_in_use = victim->is_in_use();
  if (is_in_use) victim->history->displaced_until = Clock::now() + kIdleTime;
  ++victim->history->evictions;
  const Index index = victim->empty();
  lock.unlock();
  log_event(victim->description, is_in_use ? "is unloaded to make room, though it is in use"
                                           : "is unloaded to make room");
  if (!is_in_use) unlist_as_warm(victim->description);
  notify_(notice_of(victim->description, false));

  // It frees nothing until its searches have ended.
  const auto deadline = Clock::now() + kLongestWaitForSearches;
  while (index.use_count() > 1 && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
  return true;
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
