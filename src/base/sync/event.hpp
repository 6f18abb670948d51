// Waiting for another thread, in a way that a cancel token ends.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "src/base/call.hpp"

namespace gpuann {

// A token is only a flag, so a thread that waits wakes this often to look at it.
constexpr std::chrono::milliseconds kCancelPollTime{10};

// Happens once. One system call wakes every waiter, and they then contend for no lock, as they
// would after a condition variable. It must outlive the call of set().
class Event {
 public:
  void set() noexcept;
  bool is_set() const { return state_.load(std::memory_order_acquire) == kSet; }

  // Gives false if the call is cancelled first.
  bool wait(const Call& call) noexcept;

 private:
  static constexpr uint32_t kUnset = 0;
  static constexpr uint32_t kAwaited = 1;
  static constexpr uint32_t kSet = 2;

  std::atomic<uint32_t> state_{kUnset};
};

}  // namespace gpuann
