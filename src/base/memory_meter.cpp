#include "src/base/memory_meter.hpp"

#include <algorithm>

#include "src/base/error.hpp"

namespace gpuann {

// A sixteenth of the budget. Batches get too small below 16 MiB, so that is allowed up to a
// quarter.
uint64_t MemoryMeter::set_aside_scratch(uint64_t wanted) {
  constexpr uint64_t kEnoughBytes = uint64_t{16} << 20U;
  if (budget_ == 0) return wanted;
  const uint64_t cap = std::min(wanted, std::clamp(kEnoughBytes, budget_ / 16, budget_ / 4));
  const std::lock_guard lock(mutex_);
  set_aside_ = std::max(set_aside_, cap);
  return cap;
}

uint64_t MemoryMeter::used() const {
  const std::lock_guard lock(mutex_);
  return data_ + scratch_;
}

uint64_t MemoryMeter::peak() const {
  const std::lock_guard lock(mutex_);
  return peak_;
}

void MemoryMeter::take(uint64_t bytes, Use use) {
  const std::lock_guard lock(mutex_);
  const uint64_t for_scratch = use == Use::data ? std::max(scratch_, set_aside_) : scratch_;
  if (budget_ != 0 && bytes > budget_ - std::min(budget_, data_ + for_scratch)) {
    fail(GPUANN_OUT_OF_MEMORY, option_, " is ", budget_, ", but ", bytes,
         " more bytes are needed beside ", data_, " of data and ", for_scratch, " for scratch");
  }
  (use == Use::data ? data_ : scratch_) += bytes;
  peak_ = std::max(peak_, data_ + scratch_);
}

void MemoryMeter::give_back(uint64_t bytes, Use use) noexcept {
  const std::lock_guard lock(mutex_);
  (use == Use::data ? data_ : scratch_) -= bytes;
}

}  // namespace gpuann
