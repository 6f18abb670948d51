// The Caches' use of memory: in what form and place each is held, and which give way.
#include <algorithm>
#include <thread>

#include "plugins/postgres/searcher/cache.hpp"
#include "plugins/postgres/searcher/warm_list.hpp"

namespace searcher {
namespace {

using namespace std::chrono_literals;

// A load that runs out of memory has pushed every other index out, so it is not tried again soon.
constexpr auto kRefusalTime = 30s;
constexpr auto kGivingWayTime = 1s;
constexpr auto kLongestWaitForLoads = 10s;
constexpr auto kLongestWaitForSearches = 1s;

Form smallest_form(const gpuann_index_options& options) {
  return has_codes(options) ? FORM_CODES : FORM_VECTORS;
}

}  // namespace

void Caches::check_least_need(const SyncRequest& index) const {
  const auto need = [&](Place place) {
    return library_.estimate(index.shape.dimension, index.options, smallest_form(index.options),
                             place, index.rows);
  };
  if (library_.has_gpu() && has_codes(index.options) && library_.fits(need(Place::cpu))) return;
  library_.check_fit(need(Place::usual));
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

}  // namespace searcher
