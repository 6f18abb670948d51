// The library's own threads. They start on first need, and never take a signal.
#pragma once

#include <csignal>
#include <cstdint>
#include <memory>

namespace gpuann {

// Blocks every signal on this thread while it lives, so that threads started meanwhile inherit
// that.
class SignalBlock {
 public:
  SignalBlock();
  ~SignalBlock();
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;

 private:
  sigset_t before_{};
};

// Thread-safe. A forked child may destroy a pool that it inherited, but must not use it.
class ThreadPool {
 public:
  // `threads` counts the caller of parallel_for(), so a pool of 1 never starts a thread.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  // Calls task(i) for each i from 0 to before `count`, on this thread and on any that are free, and
  // returns when all have ended. Tasks start in order. They may call parallel_for(), but must not
  // wait for each other, since they may all run on one thread. Once one throws no more start, and
  // the caller gets the exception with the lowest i.
  template <class Task>
  void parallel_for(int64_t count, const Task& task) {
    if (count <= 1 || threads_ == 1) {
      for (int64_t i = 0; i < count; ++i) task(i);
      return;
    }
    run(count, &task,
        [](const void* erased, int64_t i) { (*static_cast<const Task*>(erased))(i); });
  }

 private:
  class Workers;
  using Invoke = void (*)(const void* task, int64_t i);

  void run(int64_t count, const void* task, Invoke invoke);

  int threads_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace gpuann
