// A value that is made on first need.
#pragma once

#include <atomic>
#include <optional>

#include "src/base/sync/fair_mutex.hpp"

namespace gpuann {

// Thread-safe. One thread makes the value while others wait; if it fails, the next one tries.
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

 private:
  std::atomic<bool> ready_{false};
  FairMutex mutex_;
  std::optional<Value> value_;
};

}  // namespace gpuann
