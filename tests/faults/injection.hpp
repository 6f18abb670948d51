// Makes the library's surroundings fail. This program holds the library's objects, replaces
// operator new, and has the linker wrap dlopen and some of CUDA's functions.
#pragma once

#include <atomic>
#include <cstdint>

namespace gpuann::test {

// Counts the allocations of one kind that calls of the library make, and refuses some of them.
class Allocations {
 public:
  // Lets `allowed` more through, and then refuses one, or all until relent().
  void refuse_after(int64_t allowed, bool for_good);

  // Whether one was refused.
  bool relent();

  // How many have been asked for.
  int64_t requests() const { return requests_; }

  // Blocks that have not been freed, whoever took them.
  int64_t live() const { return live_; }

  // For the allocators.
  bool grants();
  void note_taken() { ++live_; }
  void note_freed() { --live_; }

 private:
  std::atomic<int64_t> allowed_ = INT64_MAX;
  std::atomic<bool> for_good_ = false;
  std::atomic<int64_t> requests_ = 0;
  std::atomic<int64_t> live_ = 0;
};

extern Allocations host_allocations;  // operator new
extern Allocations gpu_allocations;   // GPU and pinned memory, streams and events

// From now on, dlopen finds no library whose name holds `word`.
void hide_library(const char* word);
bool hidden_library_was_sought();

// From now on, the driver finds no code for the card in this build.
void hide_gpu_code();
bool gpu_code_is_hidden();

}  // namespace gpuann::test
