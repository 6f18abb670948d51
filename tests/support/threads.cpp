#include "tests/support/threads.hpp"

#include <algorithm>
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

}  // namespace gpuann::test
