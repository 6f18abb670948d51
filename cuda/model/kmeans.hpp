// One step of k-means on the GPU (Lloyd, "Least squares quantization in PCM", 1982): give each
// point to its nearest centre, and move each centre to the mean of its points. It serves the
// centroids of the lists, and all the codebooks of PQ at once. src/ has the outer loop.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "cuda/runtime/gpu.hpp"
#include "src/backend/backend.hpp"

namespace gpuann::cuda {

// As Device::sample().
std::unique_ptr<Sample> take_sample(Gpu& gpu, const Rows& rows, bool normalise,
                                    std::span<const int64_t> chosen, Call& call);

// As Device::assign().
void assign_rows(Gpu& gpu, const Rows& rows, Metric metric, std::span<const float> centroids,
                 const Results& nearest, Call& call);

}  // namespace gpuann::cuda
