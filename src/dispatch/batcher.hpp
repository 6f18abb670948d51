// Dynamic batching: small concurrent searches are merged into one batch, since a GPU answers dozens
// of queries in the time of two. No search waits for others to arrive, only for one that is
// running.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "src/backend/backend.hpp"

namespace gpuann {

class Context;

// Thread-safe. A search runs at once unless several like it are running. Then it joins a group,
// which its first member runs as one batch as soon as one of those ends. Every caller must keep
// what it searches from changing.
class Batcher {
 public:
  using Run = std::function<void(const Search&, Call&)>;

  // Whether a search is small, is in host memory, and asks nothing of its call but cancellation.
  static bool takes(Context& context, const Search& search, const Call& call);

  // Searches are alike if they have the same `scope` and differ only in their buffers and
  // predicates.
  void search(const Search& search, const void* scope, Call& call, const Run& run);

  // Searches that were answered in one batch with another.
  int64_t merged() const { return *merged_; }
  // Makes the two keep one count. It must come before this one's first search.
  void count_with(const Batcher& other) { merged_ = other.merged_; }

 private:
  class Group;
  class Turn;

  struct Key {
    const void* scope;
    ElementType type;
    int64_t k;
    int32_t probes;
    int64_t rerank;
    Scan scan;
    Aim aim;
    bool has_predicates;

    bool operator==(const Key&) const = default;
  };

  // Searches that are alike. It exists while any runs.
  struct Queue {
    Key key;
    int32_t running = 0;
    std::shared_ptr<Group> waiting = nullptr;
  };
  using Queues = std::list<Queue>;

  Queues::iterator queue_for(const Key& key);
  void lead(Queues::iterator queue, Group& group, Call& call, const Run& run) noexcept;
  bool await_turn(Queues::iterator queue, Group& group, const Call& call) noexcept;
  void pass_turn(Queues::iterator queue) noexcept;

  std::mutex mutex_;
  Queues queues_;
  std::shared_ptr<std::atomic<int64_t>> merged_ = std::make_shared<std::atomic<int64_t>>(0);
};

}  // namespace gpuann
