// k-selection on the GPU: the k best elements of each row of a matrix, in order.
#pragma once

#include "cuda/runtime/gpu.hpp"
#include "src/backend/backend.hpp"
#include "src/base/call.hpp"

namespace gpuann::cuda {

// Does the work of gpuann_select(). Each buffer may be in host or GPU memory.
void select_rows(Gpu& gpu, const Selection& selection, Call& call);

}  // namespace gpuann::cuda
