// Merging sorted results: of shards, of pieces of an exact search, and of other machines.
#pragma once

#include <cstdint>

#include "src/backend/model.hpp"
#include "src/search/parts.hpp"

namespace gpuann {

// Writes the best hits of each query, each id once. If the parts have exact distances, the best
// `parts.k` hits are the candidates, and those distances order them.
void merge_parts(Context& context, Metric metric, const Parts& parts, const Results& results,
                 Call& call);

// The inputs of gpuann_merge(), in host or GPU memory.
struct CallerParts {
  int64_t count = 0;
  int64_t queries = 0;
  const int64_t* ids = nullptr;      // [part][query][k]
  const float* distances = nullptr;  // likewise
};

// Refuses parts that no search could have given.
void merge_caller_parts(Context& context, Metric metric, const CallerParts& given,
                        const Results& results, Call& call);

}  // namespace gpuann
