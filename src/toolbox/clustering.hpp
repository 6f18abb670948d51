// k-means for the caller: the loop of src/ivf/kmeans.hpp on a random sample, and then an exact
// search of the centroids for every row.
#pragma once

#include <cstdint>

#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"
#include "src/context/context.hpp"

namespace gpuann {

// The arguments of gpuann_kmeans(). An option that is 0 takes its default.
struct Clustering {
  Rows rows;
  int32_t clusters = 0;
  Metric metric = Metric::l2;
  int32_t iterations = 0;
  int64_t sample_rows = 0;
  uint64_t seed = 0;
  float* centroids = nullptr;
  int64_t* labels = nullptr;   // may be null
  float* distances = nullptr;  // likewise
};

void cluster(Context& context, const Clustering& clustering, Call& call);

}  // namespace gpuann
