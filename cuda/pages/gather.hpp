// The rows that a search may find, from all the lists, as one run of positions with no gaps. An
// exact scan of those costs only what they do, however they are spread.
#pragma once

#include <cstdint>

#include "cuda/pages/paged_lists.hpp"

namespace gpuann::cuda {

// Queues the writing of lists.allowed_rows positions, in no set order, and of one word after them.
void gather_positions(const Workspace& workspace, const SearchedLists& lists, uint32_t* positions);

}  // namespace gpuann::cuda
