// The nearest lists of a batch of vectors: a search's probes, and the one list to which k-means or
// encoding assigns a vector. Large batches are scored on tensor cores and small ones directly.
// Either way, lists whose scores are within the margin of error of the cut are compared again in
// fp32.
#pragma once

#include <cstdint>
#include <optional>

#include "cuda/ivf/coarse_gemm.hpp"
#include "cuda/topk/topk.hpp"

namespace gpuann::cuda {

class ProbeSelector {
 public:
  // Takes scratch for choosing `keep` lists for each of up to `most` vectors.
  ProbeSelector(Arena& arena, const Gpu& gpu, const CentroidView& shape, int64_t most,
                uint32_t keep);

  // Queues the work. The lists go to `chosen`, best first, as positions. Those marked in `excluded`
  // are passed over, and vectors marked in `skipped` get none; both may be null.
  //
  // Unless `distances` is null, which it must be but for L2 on tensor cores, it gets the estimate
  // of each probe's squared distance, [vector][keep], or NaN for one that is not to be trusted.
  // A few of the last probes may then be chosen by their estimates alone.
  void select(const Workspace& workspace, const CentroidView& centroids, const Queries& vectors,
              int count, const uint8_t* excluded, const uint8_t* skipped, const Candidates& chosen,
              float* distances = nullptr) const;

  bool on_tensor_cores() const { return on_tensor_cores_; }

 private:
  bool on_tensor_cores_;
  int batch_;        // vectors at a time
  int direct_rows_;  // vectors at a time that are scored directly
  DenseKeys direct_;
  TopK topk_;
  std::optional<CoarseGemm> gemm_;
  AllEstimates estimates_{};
};

// Of a large batch, only the best estimate in each group of centroids is written.
class Assigner {
 public:
  // Takes scratch for up to `most` vectors.
  Assigner(Arena& arena, const Gpu& gpu, const CentroidView& shape, int64_t most);

  // Queues the work, and gives where its result will be: a list for each vector.
  const uint32_t* assign(const Workspace& workspace, const CentroidView& centroids,
                         const float* vectors, int count) const;

 private:
  uint32_t* lists_;

  int batch_ = 0;
  std::optional<CoarseGemm> gemm_;
  GroupBest* best_ = nullptr;
  float* limits_ = nullptr;

  // For a few vectors.
  std::optional<ProbeSelector> probe_selector_;
  Candidates chosen_;
};

}  // namespace gpuann::cuda
