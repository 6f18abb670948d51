#include "src/table/assembly_line.hpp"

namespace gpuann {

std::optional<int64_t> AssemblyLine::next_job() noexcept {
  const std::lock_guard lock(mutex_);
  if (next_ >= end_) return std::nullopt;
  return next_++;
}

void AssemblyLine::await_turn(int64_t job, int64_t after) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock,
                [&] { return job > end_ || after == kNoJob || passed_[after] > passed_[job]; });
  if (job > end_) std::rethrow_exception(failure_);
}

void AssemblyLine::pass(int64_t job) noexcept {
  const std::lock_guard lock(mutex_);
  ++passed_[job];
  changed_.notify_all();
}

void AssemblyLine::keep_failure(int64_t job) noexcept {
  const std::lock_guard lock(mutex_);
  if (job > end_) return;
  end_ = job;
  failure_ = std::current_exception();
  changed_.notify_all();
}

void AssemblyLine::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace gpuann
