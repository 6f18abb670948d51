// A whole search on one GPU. The batch is cut into pieces. Each is staged and transformed, searched
// for its best rows, re-ranked against the stored vectors if that was asked for, and delivered.
#pragma once

#include "cuda/model/gpu_model.hpp"
#include "cuda/pages/paged_lists.hpp"

namespace gpuann::cuda {

// As Store::search().
void search_lists(Gpu& gpu, const GpuModel& model, const SearchedLists& lists, const Search& search,
                  Call& call);

}  // namespace gpuann::cuda
