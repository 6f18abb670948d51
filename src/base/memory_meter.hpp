// Counting memory against a budget. Whoever allocates takes a Charge first, and keeps it as long.
#pragma once

#include <cstdint>
#include <mutex>
#include <utility>

namespace gpuann {

enum class Use : uint8_t {
  data,     // rows, models, masks, samples: these must leave room for the scratch
  scratch,  // may take any of the budget that is free
};

// Thread-safe. It must outlive its charges.
class MemoryMeter {
 public:
  // `option` names the budget in messages. A budget of 0 is no limit.
  MemoryMeter(const char* option, uint64_t budget) : option_(option), budget_(budget) {}

  // Gives the cap on scratch memory, which is `wanted` unless the budget is too small for that, and
  // keeps that much of the budget from data, so that a full index can still be searched.
  uint64_t set_aside_scratch(uint64_t wanted);

  bool has_budget() const { return budget_ != 0; }
  uint64_t used() const;
  uint64_t peak() const;

 private:
  friend class Charge;

  void take(uint64_t bytes, Use use);
  void give_back(uint64_t bytes, Use use) noexcept;

  const char* option_;
  uint64_t budget_;
  mutable std::mutex mutex_;
  uint64_t set_aside_ = 0;
  uint64_t data_ = 0;
  uint64_t scratch_ = 0;
  uint64_t peak_ = 0;
};

// Bytes that count against a meter for as long as this lives.
class Charge {
 public:
  Charge() = default;
  explicit Charge(MemoryMeter& meter, uint64_t bytes = 0, Use use = Use::data)
      : meter_(&meter), use_(use) {
    grow(bytes);
  }
  Charge(Charge&& other) noexcept { swap(other); }
  Charge& operator=(Charge&& other) noexcept {
    Charge(std::move(other)).swap(*this);
    return *this;
  }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { shrink(bytes_); }

  uint64_t bytes() const { return bytes_; }

  // Throws GPUANN_OUT_OF_MEMORY, and changes nothing, if the budget does not allow it.
  void grow(uint64_t bytes) {
    if (bytes != 0) meter_->take(bytes, use_);
    bytes_ += bytes;
  }

  // The same, around the allocation that it pays for, which may fail too.
  template <class Allocate>
  void grow(uint64_t bytes, const Allocate& allocate) {
    grow(bytes);
    try {
      allocate();
    } catch (...) {
      shrink(bytes);
      throw;
    }
  }

  void shrink(uint64_t bytes) noexcept {
    if (bytes != 0) meter_->give_back(bytes, use_);
    bytes_ -= bytes;
  }

 private:
  void swap(Charge& other) noexcept {
    std::swap(meter_, other.meter_);
    std::swap(use_, other.use_);
    std::swap(bytes_, other.bytes_);
  }

  MemoryMeter* meter_ = nullptr;
  Use use_ = Use::data;
  uint64_t bytes_ = 0;
};

}  // namespace gpuann
