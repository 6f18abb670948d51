// The edge of the library, past which no exception may go.
#pragma once

#include <pthread.h>

#include <chrono>

#include "gpuann.h"
#include "src/base/call.hpp"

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
  void write_timings() const noexcept;

 private:
  Call call_;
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
    timed.write_timings();
  });
}

}  // namespace gpuann
