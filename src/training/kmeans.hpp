// The outer loop of k-means, for every back end.
#pragma once

#include <cstdint>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/random.hpp"

namespace gpuann {

// A mean is shorter than its points, the more so the more they spread. This is what is done about
// that at the end.
enum class Stretch : uint8_t {
  none,
  each,  // for one sub-vector: each centre gets the rms length of its points, for inner products
  together,  // for codewords, whose shortness would favour the rows of the nearest lists
};

struct Clustering {
  CodeShape shape;  // each sub-vector is clustered by itself
  int32_t centres = 0;
  int32_t iterations = 0;  // at most
  int32_t fine_steps = 0;  // the last so many use the whole sample, and the others a part of it
  double least_gain = 0;   // a step that takes less than this share off the error is the last
  const char* task = "";   // for progress reports

  // Starts with a few centres, and splits those of the largest error. Random seeds crowd where the
  // points do, and in few dimensions Lloyd's steps take hundreds of rounds to spread them out.
  bool grows = false;

  Stretch stretch = Stretch::none;
};

// Gives [subquantizers][centres][width]. The sample is in random order, and has at least as many
// points as there are centres.
std::vector<float> run_kmeans(Sample& sample, const Clustering& clustering, Random& random,
                              Call& call);

}  // namespace gpuann
