// The lists of an inverted file (IVF), which know nothing of codes. A row is assigned to the list
// of its nearest centroid, and what is left of it, its residual, is encoded. A query probes only
// the lists of its best few centroids; Faiss calls their number nprobe. Jégou, Douze and Schmid,
// "Product quantization for nearest neighbor search", 2011.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cpu/engine/engine.hpp"
#include "cpu/ivf/byte_centroids.hpp"
#include "cpu/scan/tile_scan.hpp"

namespace gpuann::cpu {

// Finds the lists of rows. Thread-safe.
class ListAssigner {
 public:
  ListAssigner(const Codebook& centroids, const Engine& engine, const Resources& resources)
      : centroids_(centroids),
        threads_(resources.threads),
        assigner_(engine.assigner(centroids, resources)) {}

  // For the rows of a model, which may spill.
  ListAssigner(const Ivf& ivf, const PagedLists& lists, const Engine& engine,
               const Resources& resources)
      : centroids_(Codebook::of_centroids(ivf.centroids, ivf.dimension)),
        threads_(resources.threads),
        copies_(ivf.spills ? 2 : 1),
        assigner_(ivf.spills ? engine.spill_assigner(ivf, lists, resources)
                             : engine.assigner(centroids_, resources)) {}

  // Fills lists[point][copy]. The points start `points`, which has room for each of their copies,
  // and is left with those, as residuals if asked.
  void assign(float* points, std::span<uint32_t> lists, bool to_residuals, const Call& call) const;

  uint64_t bytes() const { return assigner_->bytes(); }

 private:
  Codebook centroids_;
  ThreadPool& threads_;
  int32_t copies_ = 1;
  std::unique_ptr<Assigner> assigner_;
};

// What Ivf::spills makes least, from |r|^2, |r'|^2 and r'.r.
inline double spill_loss(double first_square, double second_square, double product) {
  return second_square + (first_square > 0 ? product * product / first_square : 0);
}

// The fast engine's.
std::unique_ptr<Assigner> make_spill_assigner(const Ivf& ivf, const PagedLists& lists,
                                              const Kernels& kernels, const Resources& resources);

// Appends the query and then its length, for Ivf::optimistic_centroids().
void append_with_length(std::span<const float> query, std::vector<float>& out);

// Finds the lists of queries. As a source it is one list, whose slot i is the centroid of list i.
class CentroidSource : public RowSource {
 public:
  CentroidSource(const Kernels& kernels, const PagedLists& lists, const Ivf& ivf)
      : RowSource(kernels, lists, ivf.probing_dimension(),
                  ivf.probes_by_product ? Metric::inner_product : Metric::l2),
        optimistic_(ivf.optimistic_centroids()),
        centroids_{(optimistic_.empty() ? ivf.centroids : optimistic_).data(), dimension(),
                   ivf.lists} {
    if (ByteCentroids::pays(ivf.lists, dimension())) in_bytes_.emplace(*this, centroids_);
  }

  // The best `each` of the lists that the filter leaves, which must be that many.
  Probes probe(const Resources& resources, const RowFilter& filter, Points queries,
               int64_t each) const;

  double probing_cycles(double queries) const;

  uint64_t bytes() const {
    return optimistic_.size() * sizeof(float) +
           (in_bytes_ ? ByteMatrix::bytes(centroids_.count, dimension()) : 0);
  }

  uint32_t size(uint32_t /*list*/) const override { return centroids_.count; }

  uint32_t eligible(Place first, const RowFilter& filter) const override {
    return filter.probed().words()[first.slot / kMaskRows];
  }

  Matrix read(Place first, int32_t count, float* /*buffer*/) const override {
    return rows_at(centroids_[first.slot], count);
  }

  std::span<const std::byte> memory(Place place) const override {
    return std::as_bytes(std::span(centroids_[place.slot], dimension()));
  }

  // Lists are chosen by their scores in double, with no rounding.
  Hit hit(Place place, double exact) const override {
    return {std::isnan(exact) ? kInfinity : exact, place.slot, place};
  }

 protected:
  CentroidSource(const Kernels& kernels, const PagedLists& lists, Points centroids)
      : RowSource(kernels, lists, centroids.dimension, Metric::l2), centroids_(centroids) {}

 private:
  bool takes_bytes(double queries) const {
    return in_bytes_ && queries <= ByteCentroids::kMostQueries;
  }

  std::vector<float> optimistic_;
  Points centroids_;
  std::optional<ByteCentroids> in_bytes_;
};

// At least what both hold in the fast engine: up to three copies of the centroids, padded, and one
// in bytes.
inline uint64_t estimate_coarse_bytes(const Ivf& ivf) {
  constexpr int64_t kPadding = 64;
  return sizeof(float) * (ivf.probes_by_product ? 3 : 2) * (ivf.lists + kPadding) *
             (ivf.dimension + 2) +
         ByteMatrix::bytes(ivf.lists, ivf.dimension + 1);
}

}  // namespace gpuann::cpu
