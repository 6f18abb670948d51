// Training points in host memory, and the step of k-means over them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "cpu/common/engine.hpp"

namespace gpuann::cpu {

// As Device::sample().
std::unique_ptr<Sample> take_sample(const Engine& engine, const Resources& resources,
                                    const Rows& rows, bool normalise,
                                    std::span<const int64_t> chosen, const Call& call);

// Takes from each point the centroid of its list. `points` is [lists.size()][dimension].
void subtract_centroids(const Codebook& centroids, std::span<const uint32_t> lists, float* points,
                        ThreadPool& threads);

}  // namespace gpuann::cpu
