// A model's linear transforms, as matrix products.
#pragma once

#include "cpu/fast/machine.hpp"

namespace gpuann::cpu {

// As Engine::multiply(), for a few dozen points at a time.
void transform_points(const Kernels& kernels, const Transform& transform, Points points,
                      float* out);

}  // namespace gpuann::cpu
