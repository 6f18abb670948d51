// Matrix products. One side is packed once into a panel, whose columns are vectors, and is then
// multiplied by many rows. The panel is cut into strips, each as wide as a micro-kernel's block of
// accumulators, so that the kernel reads it in order: Goto and van de Geijn, "Anatomy of
// high-performance matrix multiplication", 2008. Packing also subtracts an origin and scales, which
// saves a pass over the vectors.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/runtime/memory.hpp"
#include "cpu/simd/kernels.hpp"

namespace gpuann::cpu {

// The centres side by side, as [dimension][columns]. Spare columns are infinite.
Aligned<float> transpose(const Codebook& codebook, int64_t columns);

enum class Multiplier : uint8_t { simd, openblas };

class Panel {
 public:
  Panel(const Kernels& kernels, int32_t dimension) : kernels_(kernels), dimension_(dimension) {}

  // Column i becomes factor * (vectors[i] - origin). OpenBLAS must be ready if it is named.
  void fill(std::span<const float* const> vectors, const float* origin, float factor,
            Multiplier multiplier);

  // The vectors, and copies of the last up to a multiple of the lanes.
  int32_t columns() const { return columns_; }

  // The strip that starts at `column`, from one of its components on.
  Strip strip(int32_t column, int32_t component) const;

  // out[row][column] = offsets[row] + their product. The rows are a multiple of kRowStep.
  void multiply(Matrix rows, const float* offsets, float* out) const;

 private:
  const Kernels& kernels_;
  int32_t dimension_;
  int32_t columns_ = 0;
  int32_t strip_columns_ = 0;  // OpenBLAS takes all the columns as one strip
  Multiplier multiplier_ = Multiplier::simd;
  Aligned<float> values_;  // strip after strip
};

// Takes a few dozen points through a transform that has a matrix, to out[point][output].
void transform_points(const Kernels& kernels, const Transform& transform, Points points,
                      float* out);

}  // namespace gpuann::cpu
