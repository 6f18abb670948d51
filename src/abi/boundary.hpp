// The edge of the library, past which no exception may go.
#pragma once

#include <chrono>

#include "gpuann.h"
#include "src/base/call.hpp"

namespace gpuann {

// Call it only while an exception is being handled.
gpuann_status translate_exception(gpuann_error* error) noexcept;

template <class Body>
gpuann_status guarded(gpuann_error* error, const Body& body) noexcept {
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
