// From the caller's vectors to checked floats on the GPU, and through a chain of transforms.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cuda/runtime/workspace.hpp"
#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"

namespace gpuann::cuda {

// Converts up to `most` rows at a time.
class RowConverter {
 public:
  RowConverter(Arena& arena, const Rows& like, Location location, size_t most,
               bool measures = false);

  // Queues the work. A bad row becomes zeros, and gets its RowFault in faults().
  float* convert(const Workspace& workspace, const Rows& rows, bool normalise) const;

  // Queues the same check of those rows after a transform, which may have made them overflow.
  void check_again(const Workspace& workspace, float* rows, int count, int dimension) const;

  // Waits, and refuses the first bad one of the rows just converted.
  void require_good(Workspace& workspace, const Rows& rows) const;

  const uint8_t* faults() const { return faults_; }
  const float* lengths() const { return lengths_; }  // of the rows as given, if it measures them

 private:
  Staged<std::byte> input_;
  float* floats_;
  uint8_t* faults_;
  float* lengths_;
  uint32_t* any_fault_;  // pinned
};

class Transforms {
 public:
  Transforms(const Workspace& workspace, std::span<const Transform> chain);

  // Scratch for applying the chain to up to `most` rows.
  struct Scratch {
    std::vector<float*> outputs;
    std::byte* blas = nullptr;
  };
  Scratch take_scratch(Arena& arena, size_t most) const;

  // Queues the work and gives the transformed rows, which for an empty chain are `rows`.
  float* apply(const Workspace& workspace, const Scratch& scratch, float* rows, int count) const;

  // False for a chain of rotations, projections and normalisations, whose outputs need no check.
  bool may_lengthen() const { return may_lengthen_; }
  int outputs() const { return steps_.back().outputs; }

  size_t bytes() const;

 private:
  struct Step {
    int inputs;
    int outputs;
    Allocation matrix;
    Allocation bias;
  };
  std::vector<Step> steps_;
  bool may_lengthen_ = false;
};

}  // namespace gpuann::cuda
