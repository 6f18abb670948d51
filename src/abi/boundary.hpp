// The edge of the library: no exception may pass it, and objects cross it as opaque handles.
#pragma once

#include <pthread.h>

#include <chrono>
#include <cstdint>
#include <memory>

#include "gpuann.h"
#include "src/abi/arguments.hpp"
#include "src/base/call.hpp"
#include "src/index/index.hpp"

namespace gpuann {

// Puts off pthread_cancel(), which would unwind the thread through code that cannot be left.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &old_state_); }
  ~Uncancellable() { pthread_setcancelstate(old_state_, nullptr); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;

 private:
  int old_state_ = PTHREAD_CANCEL_ENABLE;
};

// Call it only while an exception is being handled.
gpuann_status translate_exception(gpuann_error* error) noexcept;

template <class Body>
gpuann_status guarded(gpuann_error* error, const Body& body) noexcept {
  const Uncancellable whole_call;
  try {
    body();
  } catch (...) {
    return translate_exception(error);
  }
  if (error != nullptr) error->message[0] = '\0';
  return GPUANN_OK;
}

// A Call as the caller's options describe it, and its clock.
class TimedCall {
 public:
  explicit TimedCall(const gpuann_call_options* given);

  Call& call() { return call_; }
  void write_results() const noexcept;

 private:
  Call call_;
  gpuann_search_report* report_;
  gpuann_timings* timings_;
  std::chrono::steady_clock::time_point start_;
};

// For the functions that take call options. `body` gets the Call.
template <class Body>
gpuann_status guarded(const gpuann_call_options* options, gpuann_error* error,
                      const Body& body) noexcept {
  return guarded(error, [&] {
    TimedCall timed(options);
    body(timed.call());
    timed.write_results();
  });
}

// ---- Handles

// Remembers the process that made it. A forked child has the memory of a handle, but not its
// threads or its GPU, and its locks may be held for ever.
class Origin {
 public:
  Origin();
  bool is_this_process() const;

 private:
  uint64_t forks_;
};

class Cursor;
class Filter;
class Predicates;

// Objects share what they are made from, so handles may be destroyed in any order.
template <class Object>
struct HandleOf {
  Origin origin;
  std::shared_ptr<Object> object;
};

}  // namespace gpuann

struct gpuann_context : gpuann::HandleOf<gpuann::Context> {};
struct gpuann_index : gpuann::HandleOf<gpuann::Index> {};
struct gpuann_filter : gpuann::HandleOf<const gpuann::Filter> {};
struct gpuann_predicates : gpuann::HandleOf<const gpuann::Predicates> {};
struct gpuann_cursor : gpuann::HandleOf<gpuann::Cursor> {};

namespace gpuann {

template <class Object>
const std::shared_ptr<Object>& object_of(const char* name, const HandleOf<Object>* handle) {
  check_not_null(name, handle);
  if (!handle->origin.is_this_process()) {
    fail(GPUANN_UNAVAILABLE, "the ", name,
         " was made before fork(), so only the parent can use it");
  }
  return handle->object;
}

inline const std::shared_ptr<Context>& context_of(const gpuann_context* handle) {
  return object_of("context", handle);
}

// For the calls that also take an index whose rows share ids.
inline Index& any_index_of(const gpuann_index* handle) { return *object_of("index", handle); }

inline Index& index_of(const gpuann_index* handle) {
  Index& index = any_index_of(handle);
  if (index.labels() != nullptr) index.labels()->refuse("changed, read by id or saved");
  return index;
}

// Sets `*out` to a new handle for what `make` returns, or to null if anything fails.
template <class Handle, class Make>
gpuann_status create_handle(const char* name, Handle** out, const gpuann_call_options* options,
                            gpuann_error* error, const Make& make) noexcept {
  if (out != nullptr) *out = nullptr;
  return guarded(options, error, [&](Call& call) {
    check_not_null(name, out);
    auto handle = std::make_unique<Handle>();
    handle->object = make(call);
    *out = handle.release();
  });
}

// An inherited handle is left as it is, since nothing in it is safe to touch.
template <class Handle>
void destroy_handle(Handle* handle) noexcept {
  const Uncancellable whole_call;
  if (handle != nullptr && handle->origin.is_this_process()) delete handle;
}

}  // namespace gpuann
