#include "src/abi/handles.hpp"

#include <pthread.h>

#include <atomic>
#include <new>

namespace gpuann {
namespace {

// It grows in the child at each fork, so that checking a handle takes no system call.
constinit std::atomic<uint64_t> fork_count{0};

// Threads that race here each register a handler, which does no harm; a lock held at a fork would.
void count_forks() {
  static constinit std::atomic<bool> counting{false};
  if (counting) return;
  if (pthread_atfork(nullptr, nullptr, [] { ++fork_count; }) != 0) throw std::bad_alloc();
  counting = true;
}

}  // namespace

Origin::Origin() : forks_(fork_count) { count_forks(); }

bool Origin::is_this_process() const { return forks_ == fork_count; }

}  // namespace gpuann
