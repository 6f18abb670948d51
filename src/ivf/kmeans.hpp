// k-means by Lloyd's algorithm: each step gives every point to its nearest centre, and moves each
// centre to the mean of its points. A back end makes the step (Sample::improve); this is the loop
// around it, for the lists and for codebooks alike. The error of a cluster is the sum of its
// points' squared distances from its centre. Between steps a centre with no points is reseeded by
// splitting the cluster of the largest error, and codebooks grow by such splits, much as in the LBG
// algorithm. Lloyd, "Least squares quantization in PCM", 1982; Linde, Buzo and Gray, "An algorithm
// for vector quantizer design", 1980.
#pragma once

#include <cstdint>

#include "src/backend/backend.hpp"
#include "src/base/random.hpp"

namespace gpuann {

struct KmeansParams {
  Subspaces shape;  // each sub-vector is clustered by itself
  int32_t centres = 0;
  int32_t iterations = 0;  // at most
  int32_t fine_steps = 0;  // the last so many use the whole sample, and the others a part of it
  double least_gain = 0;   // a step that takes less than this share off the error is the last
  const char* task = "";   // for progress reports

  // Starts with a few centres, and splits those of the largest error. Random seeds crowd where the
  // points do, and in few dimensions Lloyd's steps take hundreds of rounds to spread them out.
  bool grows = false;

  // Moves starved centres, as well as empty ones, to the clusters of the largest error. In many
  // dimensions a long seed is nearest to no point but itself, and a short one takes thousands.
  bool balances = false;

  // Lengthens the centres at the end. A mean is shorter than its points, and short codewords would
  // favour the rows of the nearest lists.
  bool stretches = false;
};

// The sample is in random order, and has at least as many points as there are centres. The sizes
// and errors are those of the last step, measured before it moved the centres.
Centres run_kmeans(Sample& sample, const KmeansParams& params, Random& random, Call& call);

// Lloyd's steps cannot take a centre from a cluster that has two to a far pair that shares one.
// This merges the two centres that cost least to merge (Ward, 1963) and splits the cluster of the
// largest error, for as long as that pays. It is for one sub-vector, and does nothing among many
// centres.
void relocate_centres(Sample& sample, Centres& centres, Random& random, Call& call);

// The memory that it takes for the centres, which have sums in double, on the high side.
constexpr uint64_t centres_bytes(uint64_t centres, int32_t dimension) {
  return 32 * centres * dimension;
}

}  // namespace gpuann
