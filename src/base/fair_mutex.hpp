// A readers-writer lock that starves neither side. std::shared_mutex on glibc lets a stream of
// readers keep a writer out for ever.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace gpuann {

// Threads enter in the order of their arrival, and readers that arrive in a row enter together.
class FairMutex {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    const uint64_t earlier = arrived_++;
    ++writers_arrived_;
    changed_.wait(guard, [&] { return left_ == earlier; });
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++left_;
    ++writers_left_;
    changed_.notify_all();
  }

  void lock_shared() {
    std::unique_lock guard(mutex_);
    ++arrived_;
    const uint64_t earlier_writers = writers_arrived_;
    changed_.wait(guard, [&] { return writers_left_ == earlier_writers; });
  }

  void unlock_shared() {
    const std::lock_guard guard(mutex_);
    ++left_;
    if (writers_left_ != writers_arrived_) changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t arrived_ = 0;  // readers and writers
  uint64_t left_ = 0;
  uint64_t writers_arrived_ = 0;
  uint64_t writers_left_ = 0;
};

}  // namespace gpuann
