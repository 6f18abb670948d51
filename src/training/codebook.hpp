// Training the codebook of a quantizer, with or without a rotation before it.
#pragma once

#include <cstdint>
#include <memory>

#include "src/context/context.hpp"
#include "src/training/kmeans.hpp"

namespace gpuann {

enum class Rotating : uint8_t { never, where_it_pays, always };

// The residuals that it takes to learn a rotation well, and to judge it.
int64_t rotation_points(int32_t dimension);

// The memory that a rotation adds to training, on the high side, on the host and on the device.
uint64_t rotation_training_bytes(int64_t points, int32_t dimension);

struct CodebookTraining {
  std::unique_ptr<Sample> residuals;
  int64_t count = 0;  // of those
  Clustering clustering;
  Rotating rotating = Rotating::never;
};

// Fills the quantizer's codebook. If it gives the quantizer a rotation, it turns the centroids too.
void train_codebook(Context& context, CodebookTraining training, Quantizer& quantizer,
                    Random& random, Call& call);

}  // namespace gpuann
