// Estimates the scores of a batch of vectors against every centroid, on tensor cores. Probing keeps
// them all, as halves; assigning keeps only the least of each group of 64 centroids.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#include "cuda/ivf/centroids.hpp"
#include "cuda/topk/topk.hpp"

namespace gpuann::cuda {

// Each is indexed by a vector's place in its set.
struct AllEstimates {
  __half* scores;  // [place][padded_count()]
  __half* minima;  // [place][group][8]: the least of each eight of the group's scores
};

// The least score of a group. Its lowest bits say which row has it, or that another is too close to
// tell.
struct GroupBest {
  static constexpr uint32_t kCrowded = kGroupRows;
  static constexpr uint32_t kTagMask = 2 * kGroupRows - 1;

  // Seven bits are under 2^-16 of a float, so 2^-15 of two that are compared. This is twice that.
  static constexpr float kRounding = 0x1p-14F;

  float score;
};

// Under L2, a vector's squared distance from a centroid is unit * score + offset.
struct alignas(8) ScoreFrame {
  float unit;
  float offset;
};

class CoarseGemm {
 public:
  // Takes scratch for sets of up to `batch` of `most` vectors.
  CoarseGemm(Arena& arena, const CentroidView& shape, int batch, int64_t most);
  static size_t bytes_each(const CentroidView& shape) { return shape.slabs() * kLineBytes; }

  // Both queue their work, for a set of consecutive vectors. Lists marked in `excluded`, which may
  // be null, score NaN.
  void estimate_all(const Workspace& workspace, const CentroidView& centroids,
                    const Queries& vectors, const QuerySet& set, const uint8_t* excluded,
                    const AllEstimates& estimates) const;
  void estimate_best(const Workspace& workspace, const CentroidView& centroids,
                     const Queries& vectors, const QuerySet& set,
                     GroupBest* best /* [group][place] */) const;

  // [vector]: how far apart two of its scores can be, and still be in the wrong order.
  const float* margins() const { return margins_; }

  const ScoreFrame* frames() const { return frames_; }  // [vector]

  // [vector]: non-zero if its scores mean nothing, since no scale suits it.
  uint8_t* failures() const { return failures_; }

 private:
  void round(const Workspace& workspace, const CentroidView& centroids, const Queries& vectors,
             const QuerySet& set) const;

  std::byte* tiles_;
  float* margins_;
  ScoreFrame* frames_;
  uint8_t* failures_;
};

}  // namespace gpuann::cuda
