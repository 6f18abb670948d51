// Nearest centres for k-means and for encoding.
#pragma once

#include <memory>

#include "cpu/fast/machine.hpp"

namespace gpuann::cpu {

std::unique_ptr<Assigner> make_assigner(const Codebook& codebook, const Machine& machine);

}  // namespace gpuann::cpu
