// From the caller's vectors to checked floats on the GPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/runtime/staging.hpp"

#include "src/backend/rows.hpp"

namespace gpuann::cuda {

// Converts up to `most` rows at a time.
class RowConverter {
 public:
  RowConverter(Arena& arena, const Rows& like, Location location, size_t most);

  // Queues the work. A bad row becomes zeros, and gets its RowFault in faults().
  float* convert(const Workspace& workspace, const Rows& rows, bool normalise) const;

  // Queues the same check of those rows after a transform, which may have made them overflow.
  void check_again(const Workspace& workspace, float* rows, int count, int dimension) const;

  // Waits, and refuses the first bad one of the rows just converted.
  void require_good(Workspace& workspace, const Rows& rows) const;

  const uint8_t* faults() const { return faults_; }

 private:
  Staged<std::byte> input_;
  float* floats_;
  uint8_t* faults_;
  uint32_t* any_fault_;  // pinned
};

}  // namespace gpuann::cuda
