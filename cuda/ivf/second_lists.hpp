// The second list of each of a batch of vectors; see Ivf::spills.
#pragma once

#include <cstdint>

#include "cuda/ivf/nearest_lists.hpp"

namespace gpuann::cuda {

class SecondLists {
 public:
  // Takes scratch for up to `most` vectors.
  SecondLists(Arena& arena, const Gpu& gpu, const CentroidView& shape, int64_t most);

  // Queues the work, and gives where its result will be: a list for each vector, not its `first`.
  const uint32_t* choose(const Workspace& workspace, const CentroidView& centroids,
                         const float* vectors, int count, const uint32_t* first) const;

  // A few vectors are bound by the latency of each kernel. So this chooses both of their lists, and
  // gives them twice over for one encoding: all with their first lists, then all with their second.
  bool is_for_few() const { return is_for_few_; }
  Residuals choose_both(const Workspace& workspace, const CentroidView& centroids,
                        const Residuals& vectors) const;

 private:
  uint32_t* lists_;
  Candidates nearest_;
  ProbeSelector selector_;
  bool is_for_few_;
  float* repeated_;
};

}  // namespace gpuann::cuda
