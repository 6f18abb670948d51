#include "src/base/sync/event.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace gpuann {

void Event::set() noexcept {
  if (state_.exchange(kSet, std::memory_order_release) == kAwaited) {
    syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
}

bool Event::wait(const Call& call) noexcept {
  constexpr timespec kPoll{0, std::chrono::nanoseconds(kCancelPollTime).count()};
  while (!is_set()) {
    if (call.cancelled()) return false;
    uint32_t unset = kUnset;
    state_.compare_exchange_strong(unset, kAwaited, std::memory_order_relaxed);
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAwaited,
            call.cancel != nullptr ? &kPoll : nullptr);
  }
  return true;
}

}  // namespace gpuann
