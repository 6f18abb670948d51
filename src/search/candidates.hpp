// A search for a caller that keeps the vectors, and re-ranks for itself. It is a plain search of
// the codes. The hits' codes are then read back, and each gives a bound on the error of its
// estimate.
#pragma once

#include "src/search/search.hpp"

namespace gpuann {

// `errors` is [query][k], in host or GPU memory.
void search_candidates(const View& view, const Rows& queries, SearchOptions options,
                       const Results& results, float* errors, Call& call);

}  // namespace gpuann
