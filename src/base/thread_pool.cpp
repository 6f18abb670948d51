#include "src/base/thread_pool.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "src/base/sync/watch.hpp"

namespace gpuann {
namespace {

// One parallel_for(). It lives on its caller's stack.
class Job {
 public:
  Job(int64_t count, const void* task, void (*invoke)(const void*, int64_t))
      : count_(count), task_(task), invoke_(invoke), first_failed_(count) {}

  int64_t count() const { return count_; }

  // Runs tasks until none is left to start.
  void drain() noexcept {
    for (int64_t i = next_++; i < count_; i = next_++) {
      try {
        invoke_(task_, i);
      } catch (...) {
        keep_failure(i);
      }
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  std::atomic<int> helpers = 0;  // workers inside drain(); changed under the pool's mutex

 private:
  void keep_failure(int64_t i) {
    next_ = count_;
    const std::lock_guard lock(failure_mutex_);
    if (i > first_failed_) return;
    first_failed_ = i;
    failure_ = std::current_exception();
  }

  int64_t count_;
  const void* task_;
  void (*invoke_)(const void*, int64_t);
  std::atomic<int64_t> next_ = 0;
  std::mutex failure_mutex_;
  int64_t first_failed_;
  std::exception_ptr failure_;
};

}  // namespace

SignalBlock::SignalBlock() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

SignalBlock::~SignalBlock() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

class ThreadPool::Workers {
 public:
  explicit Workers(int limit) : limit_(limit) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      ++postings_;
    }
    posted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  bool inherited() const { return process_ != getpid(); }

  // Offers a job to the workers. With no memory for that, its caller does it alone.
  void post(Job& job) noexcept {
    const int64_t wanted = std::min<int64_t>(limit_, job.count() - 1);
    try {
      const std::lock_guard lock(mutex_);
      start_threads(wanted);
      jobs_.push_back(&job);
      ++postings_;
    } catch (const std::bad_alloc&) {
      return;
    }
    for (int64_t i = 0; i < wanted; ++i) posted_.notify_one();
  }

  // Takes back a drained job, and waits until no worker is in it.
  void retire(Job& job) noexcept {
    std::unique_lock lock(mutex_);
    std::erase(jobs_, &job);
    lock.unlock();
    const auto deserted = [&job] { return job.helpers == 0; };
    if (watch_for(deserted)) return;
    lock.lock();
    left_.wait(lock, deserted);
  }

 private:
  void start_threads(int64_t wanted) noexcept {
    if (std::ssize(threads_) >= wanted) return;
    const SignalBlock block;
    try {
      while (std::ssize(threads_) < wanted) threads_.emplace_back([this] { serve(); });
    } catch (const std::exception&) {
      return;  // the caller does the work, and the next job tries again
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      if (jobs_.empty()) {
        await_posting(lock);
      } else {
        help(*jobs_.front(), lock);
      }
    }
  }

  void await_posting(std::unique_lock<std::mutex>& lock) {
    const auto news = [this, seen = postings_.load()] { return postings_ != seen; };
    lock.unlock();
    watch_for(news);
    lock.lock();
    posted_.wait(lock, news);
  }

  void help(Job& job, std::unique_lock<std::mutex>& lock) {
    ++job.helpers;
    lock.unlock();
    job.drain();
    lock.lock();
    std::erase(jobs_, &job);
    if (--job.helpers == 0) left_.notify_all();  // from here on the job may be gone
  }

  int limit_;
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable left_;
  std::vector<std::thread> threads_;
  std::vector<Job*> jobs_;  // that may have tasks left to start, oldest first
  std::atomic<uint64_t> postings_ = 0;
  bool stopping_ = false;
};

ThreadPool::ThreadPool(int threads)
    : threads_(std::max(threads, 1)), workers_(std::make_unique<Workers>(threads_ - 1)) {}

ThreadPool::~ThreadPool() {
  // In a forked child the threads are gone, and joining them or touching their locks would hang.
  if (workers_->inherited()) std::ignore = workers_.release();
}

void ThreadPool::run(int64_t count, const void* task, Invoke invoke) {
  Job job(count, task, invoke);
  workers_->post(job);
  job.drain();
  workers_->retire(job);
  job.rethrow_failure();
}

}  // namespace gpuann
