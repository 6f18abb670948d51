// The hits of a k-nearest-neighbour graph stay on the GPU until each row's own has been dropped.
#pragma once

#include <cstdint>
#include <memory>

#include "cuda/runtime/gpu.hpp"
#include "src/backend/backend.hpp"

namespace gpuann::cuda {

// As Device::graph_hits().
std::unique_ptr<GraphHits> make_graph_hits(Gpu& gpu, int64_t most_rows, int64_t k);

}  // namespace gpuann::cuda
