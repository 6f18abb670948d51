// Numbered jobs that each pass the same stations. Several threads take a job each, so the stations
// work side by side, while each station sees the jobs in order.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <vector>

namespace gpuann {

// Thread-safe. A job waits only for lower ones, which have started, so any number of threads will
// do.
class AssemblyLine {
 public:
  static constexpr int64_t kNoJob = -1;

  explicit AssemblyLine(int64_t jobs) : passed_(jobs), end_(jobs) {}

  // Calls run(job) until none is left. Once one throws, those above it are given up.
  template <class Run>
  void work(const Run& run) noexcept {
    while (const std::optional<int64_t> job = next_job()) {
      try {
        run(*job);
      } catch (...) {
        keep_failure(*job);
      }
    }
  }

  // Runs `step` as the job's next station, once the job `after` has passed that.
  template <class Step>
  void station(int64_t job, int64_t after, const Step& step) {
    await_turn(job, after);
    step();
    pass(job);
  }

  // When all work() has returned: throws what the lowest job that failed threw.
  void rethrow_failure() const;

 private:
  std::optional<int64_t> next_job() noexcept;
  void await_turn(int64_t job, int64_t after);
  void pass(int64_t job) noexcept;
  void keep_failure(int64_t job) noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int32_t> passed_;  // [job]: stations
  int64_t next_ = 0;
  int64_t end_;  // the number of jobs, or the lowest that failed
  std::exception_ptr failure_;
};

}  // namespace gpuann
