// Waiting without sleeping, for what should happen soon.
#pragma once

#include <chrono>
#include <thread>

namespace gpuann {

// Waking a sleeping thread takes longer than a small job does, so a thread with nothing to do
// watches for this long before it sleeps.
constexpr std::chrono::microseconds kWatchTime{100};

// Gives false if the time runs out.
template <class Condition>
bool watch_for(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kWatchTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace gpuann
