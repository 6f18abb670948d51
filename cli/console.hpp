// Standard output is for results; standard error is for people.
#pragma once

#include <cstdint>
#include <string_view>

#include "cli/stopwatch.hpp"
#include "gpuann.h"

namespace gpuann::cli {

// Writes to standard output at once, or fails.
void print(std::string_view output);

// Writes one line to standard error. Commands do so only once their work has succeeded, so that a
// failure is a single line.
void note(std::string_view line);

// A bar on standard error, if that is a terminal. It is wiped when destroyed.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(const char* task, int64_t done, int64_t total);

  // Options for a call to the library that reports here.
  const gpuann_call_options* call() const { return &call_; }

 private:
  gpuann_call_options call_{};
  Stopwatch since_drawn_;
  bool drawn_ = false;
};

}  // namespace gpuann::cli
