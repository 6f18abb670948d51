// Scores rows in double, from differences, as the reference does.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/fast/sources.hpp"

namespace gpuann::cpu {

// The part of a score that is the same for all the rows around one origin.
struct Base {
  float score;  // of the origin itself
  float reach;  // the length of the vector that the rows are multiplied by
};

// Each thread needs its own.
class Judge {
 public:
  explicit Judge(const RowSource& source)
      : source_(source), wide_(source.dimension()), row_(source.buffer_size(1)) {}

  const RowSource& source() const { return source_; }

  // Gives each hit the score and the id of the row at its place.
  void score(const float* query, std::span<Hit> hits);

  Base base(const float* query, const float* origin);

 private:
  const RowSource& source_;
  Aligned<double> wide_;
  Aligned<float> row_;
};

}  // namespace gpuann::cpu
