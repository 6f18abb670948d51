// Scalar codes on the CPU; src/codec/scalar/scalar_quantizer.hpp has their estimator.
//
// A query is projected once, by P in bytes, and so is each list's origin. Their difference is
// rounded to bytes for each list that the query probes, which keeps its error small beside the
// distances in that list, however far from the others it lies. Its products with the codes are then
// exact in integers, so a row's score is the same in any batch, by either scan, and on any number
// of threads.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/codec/codec.hpp"
#include "cpu/gemm/byte_matrix.hpp"
#include "src/codec/scalar/scalar_quantizer.hpp"

namespace gpuann::cpu {

extern const CodecKind kScalarKind;

class ScalarSource final : public CodeSource {
 public:
  ScalarSource(const Model& model, const PagedLists& lists, const Kernels& kernels,
               const Resources& resources);

  const Kernels& kernels() const { return kernels_; }
  const PagedLists& lists() const { return lists_; }
  const ScalarShape& shape() const { return shape_; }
  Metric metric() const { return metric_; }
  const Origins& origins() const { return origins_; }

  // The floats of a projected vector, which ends in zeros up to a whole group.
  int32_t width() const { return static_cast<int32_t>(projection_.rows()); }
  double projecting_cycles(double points) const { return width() * projection_.cycles(points); }

  // Writes P (point - from) to out[point][width()]. What a point gives does not depend on the
  // others.
  void project(ThreadPool& threads, Points points, const float* from, float* out) const;

  // What is taken from a query before it is projected, and then for each list: under L2 they add up
  // to the list's origin, and under inner product both are zero.
  const float* query_centre() const { return inner_product() ? zeros_.data() : origins_.centre(); }
  const float* projected_origin(uint32_t list) const {
    return projected_origins_.empty() ? zeros_.data()
                                      : &projected_origins_[int64_t{list} * width()];
  }
  const float* zeros() const { return zeros_.data(); }

  bool inner_product() const { return traits_of(metric_).inner_product; }

  void find_best(const CodeSearch& search, const UseHits& use) const override;
  uint64_t scratch_per_query(int64_t probes) const override;
  double scan_cycles(double queries, double probes, double list_rows) const override;
  uint64_t bytes() const override;

 private:
  const Kernels& kernels_;
  const PagedLists& lists_;
  ScalarShape shape_;
  Metric metric_;
  Origins origins_;
  std::vector<float> zeros_;
  ByteMatrix projection_;
  Aligned<float> projected_origins_;  // [list][width()], or empty if all are zero
};

}  // namespace gpuann::cpu
