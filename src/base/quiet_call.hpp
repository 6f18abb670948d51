// For a step of a long call that must not report progress of its own.
#pragma once

#include "src/base/call.hpp"

namespace gpuann {

// Its times are added to those of the whole call when it ends.
class QuietCall : public Call {
 public:
  explicit QuietCall(Call& whole) : Call(whole.without_progress()), whole_(whole) {}
  ~QuietCall() { whole_.add_times(*this); }
  QuietCall(const QuietCall&) = delete;
  QuietCall& operator=(const QuietCall&) = delete;

 private:
  Call& whole_;
};

}  // namespace gpuann
