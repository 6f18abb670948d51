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

template <class Handle>
const Handle& usable(const char* name, const Handle* handle) {
  check_not_null(name, handle);
  if (!handle->origin.is_this_process()) {
    fail(GPUANN_UNAVAILABLE, "the ", name,
         " was made before fork(), so only the parent can use it");
  }
  return *handle;
}

}  // namespace

Origin::Origin() : forks_(fork_count) { count_forks(); }

bool Origin::is_this_process() const { return forks_ == fork_count; }

const std::shared_ptr<Context>& context_of(const gpuann_context* handle) {
  return usable("context", handle).object;
}

Index& index_of(const gpuann_index* handle) { return *usable("index", handle).object; }

}  // namespace gpuann
