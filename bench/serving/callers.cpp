// Native threads that each search for one query at a time. Python's would wait for each other.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <latch>
#include <thread>
#include <vector>

#include "gpuann.h"

// Shares `calls` searches among `threads`, which each have their own `options`, going round the
// queries. Writes each call's k `ids`, its thread to `callers`, and its start and end in seconds to
// `times`. Gives the status of a call that failed, if one did.
extern "C" gpuann_status run_callers(decltype(&gpuann_index_search) search,
                                     const gpuann_index* index, const float* queries,
                                     int64_t query_count, int64_t dimension, int64_t k,
                                     int64_t threads, int64_t calls,
                                     const gpuann_search_options* options, int64_t* ids,
                                     int64_t* callers, double* times) {
  using Clock = std::chrono::steady_clock;
  const auto now = [began = Clock::now()] {
    return std::chrono::duration<double>(Clock::now() - began).count();
  };
  std::atomic<int64_t> next = 0;
  std::atomic<gpuann_status> outcome = GPUANN_OK;
  std::latch ready(threads);
  const auto work = [&](int64_t thread) {
    std::vector<float> distances(k);
    ready.arrive_and_wait();
    for (int64_t call = next++; call < calls; call = next++) {
      times[2 * call] = now();
      const gpuann_status status =
          search(index, queries + call % query_count * dimension, GPUANN_TYPE_F32, 1, k,
                 options + thread, ids + call * k, distances.data(), nullptr, nullptr, nullptr);
      times[2 * call + 1] = now();
      callers[call] = thread;
      if (status != GPUANN_OK) outcome = status;
    }
  };
  std::vector<std::thread> running(threads);
  for (int64_t thread = 0; thread < threads; ++thread) running[thread] = std::thread(work, thread);
  for (std::thread& thread : running) thread.join();
  return outcome;
}
