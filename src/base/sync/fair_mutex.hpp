// A readers-writer lock that starves neither side, and whose waits can be cancelled.
// std::shared_mutex on glibc lets a stream of readers keep a writer out for ever.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "src/base/call.hpp"

namespace gpuann {

// Threads enter in the order of their arrival, and readers that arrive in a row enter together.
// It allocates nothing.
class FairMutex {
 public:
  // These throw if the call is cancelled while it waits.
  std::unique_lock<FairMutex> write(const Call& call) {
    enter(Role::writer, call);
    return {*this, std::adopt_lock};
  }
  std::shared_lock<FairMutex> read(const Call& call) {
    enter(Role::reader, call);
    return {*this, std::adopt_lock};
  }

  void lock() { enter(Role::writer, Call{}); }
  void unlock() { leave(Role::writer); }
  void unlock_shared() { leave(Role::reader); }

 private:
  enum class Role : uint8_t { reader, writer };

  // It lives on its thread's stack.
  struct Waiter {
    Role role;
    bool admitted = false;
    Waiter* next = nullptr;
  };

  void enter(Role role, const Call& call);
  void leave(Role role);
  bool try_enter(Role role);
  void admit_waiters();
  Waiter** link_to(const Waiter* waiter);

  std::mutex mutex_;
  std::condition_variable admitted_;
  Waiter* first_waiter_ = nullptr;
  int64_t readers_ = 0;
  bool writer_ = false;
};

// A value that is made on first need, behind such a lock. One thread makes it while others wait; if
// it fails, the next one tries.
template <class Value>
class Lazy {
 public:
  template <class Make>
  const Value& get(const Call& call, const Make& make) {
    if (!ready_.load(std::memory_order_acquire)) {
      const auto lock = mutex_.write(call);
      if (!value_) value_.emplace(make());
      ready_.store(true, std::memory_order_release);
    }
    return *value_;  // NOLINT(bugprone-unchecked-optional-access)
  }

  // These two must run alone. The first gives null if it has not been made.
  Value* made() { return value_ ? &*value_ : nullptr; }
  void reset() {
    ready_ = false;
    value_.reset();
  }

 private:
  std::atomic<bool> ready_{false};
  FairMutex mutex_;
  std::optional<Value> value_;
};

}  // namespace gpuann
