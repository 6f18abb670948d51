// A model's chain of transforms, on the GPU.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cuda/runtime/workspace.hpp"
#include "src/backend/model.hpp"

namespace gpuann::cuda {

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
