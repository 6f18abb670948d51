// Searches that find their own probes and depth, query by query.
#pragma once

#include "src/backend/backend.hpp"

namespace gpuann {

// Searches an IVF store until each query's evidence says that `search.aim` is met.
void search_in_rounds(const Store& store, const Search& search, Call& call);

// What that tries first, if it finds its own probes.
Search first_round(const Store& store, const Search& search);

}  // namespace gpuann
