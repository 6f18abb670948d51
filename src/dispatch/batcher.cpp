#include "src/dispatch/batcher.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <span>
#include <vector>

#include "src/base/sync/event.hpp"
#include "src/base/sync/spin.hpp"
#include "src/context/context.hpp"
#include "src/dispatch/predicate_set.hpp"
#include "src/dispatch/results.hpp"

namespace gpuann {
namespace {

// With two, the GPU works on one batch while the host starts or delivers the other.
constexpr int32_t kMostRunning = 2;

// A search in rounds leaves the GPU idle for longer: with four, 16 and 64 callers get 15% more.
// Under predicates it may read many vectors instead, which a larger batch reads only once.
constexpr int32_t kMostRunningInRounds = 4;

constexpr int64_t kMostQueriesOfCaller = 16;
constexpr int64_t kMostQueriesOfGroup = 512;
constexpr int64_t kMostK = 1024;
constexpr uint32_t kMostIntervalsOfCaller = 4096;  // they are copied under the lock

}  // namespace

// It has copies of its members' queries, predicates and results, so a member that is cancelled can
// just leave.
class Batcher::Group {
 public:
  explicit Group(const Search& like) : search_(like) { search_.queries.count = 0; }

  bool has_room() const { return search_.queries.count < kMostQueriesOfGroup; }

  // Gives the number of the first of them.
  int64_t add(const Search& member) {
    const Rows& queries = member.queries;
    if (const Where& where = member.where) {
      predicates_.resize(search_.queries.count);  // a member that failed may have left some
      for (int64_t i = 0; i < queries.count; ++i) {
        predicates_.push_back(distinct_.add(*where.table, where.predicates[i]));
      }
    }
    const auto* bytes = static_cast<const std::byte*>(queries.data);
    queries_.insert(queries_.end(), bytes, bytes + queries.bytes());
    ++members_;
    return std::exchange(search_.queries.count, search_.queries.count + queries.count);
  }

  void answer(Call& call, const Run& run) noexcept {
    try {
      hits_ = HostResults(search_.queries.count, search_.results.k);
      search_.queries.data = queries_.data();
      search_.results = hits_.results();
      deferred_ = std::vector<std::atomic<bool>>(search_.queries.count);
      // A member starts again with all of its queries.
      if (search_.queries.count <= 2 * members_) search_.deferred = deferred_.data();
      table_ = distinct_.table();
      if (search_.where) search_.where = {&table_, predicates_.data()};
      run(search_, call);
      answered_ = true;
    } catch (...) {  // NOLINT(bugprone-empty-catch): each member tries alone, for its own error
    }
  }

  int64_t merged() const { return answered_ && members_ > 1 ? members_ : 0; }

  // Gives false if the batch failed, or left the member to go on alone.
  bool deliver(int64_t first, const Search& member) const {
    if (!answered_) return false;
    if (std::ranges::any_of(std::span(deferred_).subspan(first, member.queries.count),
                            std::identity()))
      return false;
    const Results from = search_.results.from(first);
    const Results& to = member.results;
    std::copy_n(from.ids, member.queries.count * to.k, to.ids);
    std::copy_n(from.distances, member.queries.count * to.k, to.distances);
    if (to.counts != nullptr) std::copy_n(from.counts, member.queries.count, to.counts);
    return true;
  }

  Event may_run;
  Event ended;

 private:
  Search search_;
  std::vector<std::byte> queries_;
  PredicateSet distinct_;
  PredicateTable table_;
  std::vector<uint32_t> predicates_;  // [query]
  HostResults hits_;
  std::vector<std::atomic<bool>> deferred_;  // [query]
  int64_t members_ = 0;
  bool answered_ = false;
};

// One of the places in which a queue's searches run, which passes to the waiting group when this
// ends.
class Batcher::Turn {
 public:
  Turn(Batcher& batcher, Queues::iterator queue) : batcher_(batcher), queue_(queue) {}
  ~Turn() { batcher_.pass_turn(queue_); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Batcher& batcher_;
  Queues::iterator queue_;
};

bool Batcher::takes(Context& context, const Search& search, const Call& call) {
  const Results& results = search.results;
  const int64_t count = search.queries.count;
  if (!context.merges_searches() || count == 0 || count > kMostQueriesOfCaller ||
      results.k > kMostK || call.stream != nullptr || call.progress != nullptr || call.timed ||
      call.counted ||
      (search.where && search.where.table->interval_count > kMostIntervalsOfCaller)) {
    return false;
  }
  const auto on_host = [&](const void* buffer) { return context.device(0).on_host(buffer, call); };
  return on_host(search.queries.data) && on_host(results.ids) && on_host(results.distances) &&
         (results.counts == nullptr || on_host(results.counts));
}

void Batcher::search(const Search& search, const void* scope, Call& call, const Run& run) {
  std::unique_lock lock(mutex_);
  const auto queue =
      queue_for({scope, search.queries.type, search.results.k, search.probes, search.rerank,
                 search.scan, search.aim, static_cast<bool>(search.where)});
  const int32_t most =
      search.aim.finds_probes && !search.where ? kMostRunningInRounds : kMostRunning;
  if (queue->running < most || (queue->waiting && !queue->waiting->has_room())) {
    ++queue->running;
    lock.unlock();
    const Turn turn(*this, queue);
    return run(search, call);
  }

  const auto group = queue->waiting ? queue->waiting : std::make_shared<Group>(search);
  const int64_t first = group->add(search);
  queue->waiting = group;
  lock.unlock();

  if (first == 0) lead(queue, *group, call, run);
  if (group->ended.wait(call) && group->deliver(first, search)) return;
  call.checkpoint();
  run(search, call);
}

Batcher::Queues::iterator Batcher::queue_for(const Key& key) {
  const auto queue = std::ranges::find(queues_, key, &Queue::key);
  return queue != queues_.end() ? queue : queues_.insert(queue, {key});
}

// The next group starts before this one's members are woken, which takes a while.
void Batcher::lead(Queues::iterator queue, Group& group, Call& call, const Run& run) noexcept {
  if (await_turn(queue, group, call)) {
    const Turn turn(*this, queue);
    group.answer(call, run);
    *merged_ += group.merged();
  }
  group.ended.set();
}

// A leader that is cancelled before its turn breaks the group up.
bool Batcher::await_turn(Queues::iterator queue, Group& group, const Call& call) noexcept {
  if (yield_until([&] { return group.may_run.is_set(); }) || group.may_run.wait(call)) return true;
  const std::lock_guard lock(mutex_);
  if (queue->waiting.get() != &group) return true;  // its turn came meanwhile
  queue->waiting.reset();
  return false;
}

void Batcher::pass_turn(Queues::iterator queue) noexcept {
  std::unique_lock lock(mutex_);
  if (const std::shared_ptr<Group> next = std::move(queue->waiting)) {
    lock.unlock();
    next->may_run.set();
  } else if (--queue->running == 0) {
    queues_.erase(queue);
  }
}

}  // namespace gpuann
