// The memory that an index would take, before any of it is made.
#pragma once

#include <cstdint>

#include "gpuann.h"
#include "src/context/context.hpp"

namespace gpuann {

// The arguments of gpuann_estimate_memory().
gpuann_memory_estimate estimate_memory(Context& context, int32_t dimension,
                                       const gpuann_index_options& options, int64_t rows);

}  // namespace gpuann
