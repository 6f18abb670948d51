// The outer loop of k-means, for every back end.
#pragma once

#include <cstdint>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/random.hpp"

namespace gpuann {

struct Clustering {
  CodeShape shape;  // each sub-vector is clustered by itself
  int32_t centres = 0;
  int32_t iterations = 0;  // at most
  const char* task = "";   // for progress reports
};

// Gives [subquantizers][centres][width]. The sample is in random order, and has at least as many
// points as there are centres.
std::vector<float> run_kmeans(Sample& sample, const Clustering& clustering, Random& random,
                              Call& call);

}  // namespace gpuann
