#include "src/base/thread_pool.hpp"

#include <doctest/doctest.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/cpu/child.hpp"

namespace gpuann {
namespace {

bool blocks(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return sigismember(&blocked, signal) == 1;
}

// Runs `check` on a thread of the pool, by holding up the caller until one has come.
template <class Check>
bool holds_on_a_worker(ThreadPool& pool, const Check& check) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> came = false;
  std::atomic<bool> held = false;
  pool.parallel_for(2, [&](int64_t) {
    if (std::this_thread::get_id() != caller) {
      held = check();
      came = true;
    }
    while (!came) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  return held;
}

TEST_CASE("a pool runs each task once, for many callers and from inside a task") {
  constexpr int64_t kCallers = 8;
  constexpr int64_t kOuter = 50;
  constexpr int64_t kInner = 20;
  ThreadPool pool(4);
  std::vector<int> runs(kCallers * kOuter * kInner);
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int64_t caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      pool.parallel_for(kOuter, [&](int64_t outer) {
        pool.parallel_for(kInner,
                          [&](int64_t i) { ++runs[(caller * kOuter + outer) * kInner + i]; });
      });
    });
  }
  callers.clear();
  CHECK(std::ranges::count(runs, 1) == std::ssize(runs));
}

TEST_CASE("a pool wakes all its sleeping threads for a job, and the caller waits for the slowest") {
  constexpr int kThreads = 6;
  constexpr std::chrono::milliseconds kNap{5};
  ThreadPool pool(kThreads);
  const std::thread::id caller = std::this_thread::get_id();
  for (int round = 0; round < 5; ++round) {
    std::atomic<int> came = 0;
    std::atomic<int> left = 0;
    pool.parallel_for(kThreads, [&](int64_t) {
      ++came;
      while (came < kThreads) std::this_thread::sleep_for(kNap);
      if (std::this_thread::get_id() != caller) std::this_thread::sleep_for(2 * kNap);
      ++left;
    });
    CHECK(left == kThreads);
    std::this_thread::sleep_for(kNap);
  }
}

TEST_CASE("a pool starts threads on need, and none at a limit of one") {
  CHECK(holds_in_a_child([] {
    const auto threads = [] {
      return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
    };
    const auto before = threads();
    ThreadPool alone(1);
    ThreadPool three(3);
    alone.parallel_for(100, [](int64_t) {});
    three.parallel_for(1, [](int64_t) {});
    if (threads() != before) return false;
    three.parallel_for(100, [](int64_t) {});
    return threads() == before + 2;
  }));
}

TEST_CASE("a pool's threads block signals, and the caller's mask stays") {
  ThreadPool pool(2);
  CHECK(holds_on_a_worker(pool, [] { return blocks(SIGINT) && blocks(SIGUSR1); }));
  CHECK_FALSE(blocks(SIGUSR1));
}

TEST_CASE("the caller gets the exception of the first task to throw, and the pool lives on") {
  ThreadPool pool(4);
  const auto throw_from_17 = [](int64_t i) {
    if (i >= 17) throw std::runtime_error(std::to_string(i));
  };
  for (int round = 0; round < 100; ++round) {
    CHECK_THROWS_WITH(pool.parallel_for(1000, throw_from_17), "17");
  }
  CHECK(holds_on_a_worker(pool, [] { return true; }));
}

TEST_CASE("a pool that can start no thread does the work on the caller's") {
  CHECK(holds_in_a_child([] {
    forbid_new_threads();
    ThreadPool pool(4);
    std::vector<std::thread::id> runners(100);
    pool.parallel_for(100, [&](int64_t i) { runners[i] = std::this_thread::get_id(); });
    return std::ranges::count(runners, std::this_thread::get_id()) == 100;
  }));
}

TEST_CASE("a forked child can destroy a pool that had threads") {
  auto pool = std::make_unique<ThreadPool>(3);
  pool->parallel_for(100, [](int64_t) {});
  CHECK(holds_in_a_child([&] {
    pool.reset();
    return true;
  }));
}

}  // namespace
}  // namespace gpuann
