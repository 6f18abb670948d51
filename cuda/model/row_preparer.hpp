// From the caller's vectors to where a model stores them, and to where it encodes them.
#pragma once

#include <cstddef>

#include "cuda/model/gpu_model.hpp"
#include "cuda/model/row_converter.hpp"

namespace gpuann::cuda {

// Takes up to `most` rows at a time.
class RowPreparer {
 public:
  struct Prepared {
    const float* stored;
    const float* coded;
  };

  RowPreparer(Arena& arena, const GpuModel& model, const Rows& like, Location location,
              size_t most);

  Prepared prepare(const Workspace& workspace, const Rows& rows) const;
  const RowConverter& converter() const { return converter_; }

 private:
  const GpuModel* model_;
  RowConverter converter_;
  Transforms::Scratch to_stored_;
  Transforms::Scratch to_coded_;
};

}  // namespace gpuann::cuda
