#include "tests/support/threads.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <vector>

namespace gpuann::test {

void on_threads(int64_t count, const std::function<void(int64_t)>& body) {
  std::vector<std::exception_ptr> thrown(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      try {
        body(i);
      } catch (...) {
        thrown[i] = std::current_exception();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& exception : thrown) {
    if (exception) std::rethrow_exception(exception);
  }
}

void in_parallel(int64_t count, const std::function<void(int64_t)>& body) {
  constexpr int64_t kMostThreads = 16;  // a container may see more processors than it can use
  const auto processors = std::clamp<int64_t>(std::thread::hardware_concurrency(), 1, kMostThreads);
  on_threads(std::min(count, processors), [&](int64_t first) {
    for (int64_t i = first; i < count; i += processors) body(i);
  });
}

Verdict beside_readers(int64_t steps, const std::function<void(int64_t)>& write, int64_t readers,
                       const std::function<Verdict(int64_t)>& read) {
  constexpr std::chrono::microseconds kReaderPause{500};  // or on few cores the writer would starve
  std::atomic<int64_t> reads = 0;
  std::atomic<bool> finished = false;
  const auto write_all = [&] {
    for (int64_t step = 0; step < steps; ++step) {
      reads.wait(reads);
      write(step);
    }
    return Verdict{};
  };
  std::vector<Verdict> verdicts(readers + 1);
  on_threads(readers + 1, [&](int64_t thread) {
    Verdict& verdict = verdicts[thread];
    if (thread == readers) {
      verdict = catching(write_all);
      finished = true;
    }
    while (!finished) {
      if (verdict) verdict = catching([&] { return read(thread); });
      ++reads;
      reads.notify_one();
      std::this_thread::sleep_for(kReaderPause);
    }
  });
  Verdict all;
  for (int64_t i = 0; i <= readers; ++i) {
    all.include(verdicts[i], i < readers ? text("reader ", i) : "the writer");
  }
  return all;
}

}  // namespace gpuann::test
