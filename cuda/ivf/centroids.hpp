// The coarse quantizer of an inverted file (IVF) on the GPU. Each row lies in the list of its
// nearest centroid, and a query scans only the lists of its best few, its probes (Jegou, Douze and
// Schmid, "Product quantization for nearest neighbor search", 2011). The centroids are kept in
// fp32, and as the rows of a GEMM in fp16. Nothing in this folder knows how rows are coded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "cuda/gemm/tiles.hpp"
#include "cuda/runtime/workspace.hpp"
#include "src/backend/model.hpp"

namespace gpuann::cuda {

// With x and c moved by the centre and scaled, a vector's line against a centroid's line,
//   (x, |x|^2, 1, 1, 1) . (-2c, 1, |c|^2 in two halves, 0),
// gives the squared distance itself, which fp16 holds best where it is small. Lines that only fill
// the last tile end in kAbsent. Under inner product a centroid may have a bonus, which times |x| is
// added to the product; -2 times it then stands in place of the first half of |c|^2.
//
// The groups of a tile take its centroids by turns, eight at a time, so that the threads which hold
// a vector's scores write them side by side.
struct CentroidView {
  static constexpr int kExtraColumns = 4;
  static constexpr float kLongest = 32;    // no scaled centroid is longer
  static constexpr float kAbsent = 32768;  // far above any true score

  const float* values;  // [count][dimension]
  const float* centre;  // their mean
  const std::byte* tiles;
  int count;
  int dimension;
  float scale;
  float typical_length;  // of a scaled centroid
  float rounding;        // see half_rounding()
  const float* bonuses;  // [count], or null; they add up to zero
  float largest_bonus;   // in magnitude, scaled

  constexpr int padded_count() const { return round_up(count, kTileRows); }
  constexpr int groups() const { return padded_count() / kGroupRows; }
  constexpr int slabs() const { return ceil_div(dimension + kExtraColumns, kSlabDepth); }
  constexpr size_t tile_bytes() const {
    return static_cast<size_t>(padded_count()) * slabs() * kLineBytes;
  }

  static constexpr int list_at(int group, int row) {
    return group / kTileGroups * kTileRows + (row / 8 * kTileGroups + group % kTileGroups) * 8 +
           row % 8;
  }
};

class Centroids {
 public:
  Centroids(const Workspace& workspace, int count, int dimension);

  // Takes new values. It waits for the stream, and leaves the tiles queued.
  void assign(const Workspace& workspace, std::span<const float> values,
              std::span<const float> bonuses = {});

  const CentroidView& view() const { return view_; }
  size_t bytes() const { return memory_.bytes(); }
  static size_t bytes_for(int count, int dimension);

 private:
  struct Parts {
    Parts() = default;
    Parts(Arena& arena, const CentroidView& shape);

    float* values;
    float* centre;
    float* bonuses;
    std::byte* tiles;
    double* squares;  // of the moved centroids: summed for each component, then the largest whole
  };

  CentroidView view_;
  Allocation memory_;
  Parts parts_{};
};

// An index's Ivf on the GPU, but for its transforms.
class GpuIvf {
 public:
  GpuIvf(const Workspace& workspace, const Ivf& ivf);

  const CentroidView& for_assigning() const { return centroids_.view(); }
  const CentroidView& for_probing() const {
    return (optimistic_ ? *optimistic_ : centroids_).view();
  }

  // What residuals are measured from, [list][dimension], and a point among those, [dimension].
  const float* origins() const { return zeros_or(centroids_.view().values); }
  const float* centre() const { return zeros_or(centroids_.view().centre); }

  size_t bytes() const {
    return centroids_.bytes() + zeros_.bytes() + (optimistic_ ? optimistic_->bytes() : 0);
  }

 private:
  const float* zeros_or(const float* values) const {
    return zeros_.bytes() != 0 ? zeros_.data<float>() : values;
  }

  Centroids centroids_;
  std::optional<Centroids> optimistic_;  // see Ivf::optimistic_centroids()
  Allocation zeros_;                     // the origins, if they are not the centroids
};

// Vectors less the origins of their lists.
struct Residuals {
  const float* vectors;  // [count][dimension]
  int64_t count;
  const float* origins = nullptr;   // [list][dimension]; if null, nothing is taken away
  const uint32_t* lists = nullptr;  // one for each
};

// The points of each centre, summed as differences from it. In double the sums are nearly exact, so
// the order of the atomics hardly ever shows once they are rounded to float.
struct ClusterSums {
  static constexpr int kExtraSums = 2;

  double* sums;  // [centre][width differences, then the error, then the size]
  int width;

  __device__ double* of(size_t centre) const { return sums + centre * (width + kExtraSums); }
};

}  // namespace gpuann::cuda
