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

  // Starts with a few centres, and splits those of the largest error. Random seeds crowd where the
  // points do, and in few dimensions Lloyd's steps take hundreds of rounds to spread them out.
  bool grows = false;

  // At the end, each centre of a single sub-vector is stretched to the rms length of its points. A
  // mean is shorter the more its points spread, which would count against it in an inner product.
  bool keeps_lengths = false;
};

// Gives [subquantizers][centres][width]. The sample is in random order, and has at least as many
// points as there are centres.
std::vector<float> run_kmeans(Sample& sample, const Clustering& clustering, Random& random,
                              Call& call);

}  // namespace gpuann
