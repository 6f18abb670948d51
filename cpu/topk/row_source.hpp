// Whatever a search ranks, as rows of floats: centroids, stored vectors or decoded codes. The scans
// and the top-k are written once, for any of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/pages/paged_lists.hpp"
#include "cpu/simd/kernels.hpp"
#include "cpu/topk/hit.hpp"

namespace gpuann::cpu {

static_assert(kPageRows % kMaskRows == 0, "a run of rows lies in one page");

// RowSource::read() may write up to this many floats past its last row.
constexpr int32_t kDecodeSlack = 4;

// A run of rows is at most kMaskRows long, and does not cross a multiple of that.
class RowSource {
 public:
  RowSource(const Kernels& kernels, const PagedLists& lists, int32_t dimension, Metric metric)
      : kernels_(kernels), lists_(lists), dimension_(dimension), metric_(metric) {}
  virtual ~RowSource() = default;

  const Kernels& kernels() const { return kernels_; }
  const PagedLists& lists() const { return lists_; }
  int32_t dimension() const { return dimension_; }
  bool inner_product() const { return traits_of(metric_).inner_product; }

  // The squared distance or the negated product, in double.
  double compare(const double* query, const float* row) const {
    const auto kernel = inner_product() ? kernels_.negated_products : kernels_.squared_distances;
    double score = 0;
    kernel(query, one_row(row, dimension_), &score);
    return score;
  }

  // The same in float, for many rows. Returns what ErrorBound::margin_of_sum() needs.
  float estimate(const float* query, Matrix rows, float* out) const {
    return (inner_product() ? kernels_.estimate_products : kernels_.estimate_distances)(query, rows,
                                                                                        out);
  }

  float estimate(const float* query, ScatteredRows rows, float* out) const {
    return (inner_product() ? kernels_.estimate_scattered_products
                            : kernels_.estimate_scattered_distances)(query, rows, out);
  }

  // From a hit's score back to what compare() gave, in float.
  float comparable(const Hit& hit) const {
    return static_cast<float>(hit.score / score_factor(metric_));
  }

  // The floats in a buffer for this many rows.
  size_t buffer_size(int64_t rows) const { return rows * dimension_ + kDecodeSlack; }

  virtual uint32_t size(uint32_t list) const { return lists_.size(list); }

  // Which of the kMaskRows rows from `first` on may be hits.
  virtual uint32_t eligible(Place first, const RowFilter& filter) const {
    return static_cast<uint32_t>(filter.allowed_from(first));
  }

  // What the list's rows are relative to; null if they stand for themselves.
  virtual const float* origin(uint32_t /*list*/) const { return nullptr; }

  // Gives a run of rows, back to back: where they lie, or else in the buffer.
  virtual Matrix read(Place first, int32_t count, float* buffer) const = 0;

  // For ScatteredRows: where each row from `first` on lies, if they are floats that read() would
  // have to copy. Otherwise null.
  virtual const float* const* scattered(Place /*first*/) const { return nullptr; }

  // Writes a run of rows, less `centre`, which must be the list's origin if it has one.
  virtual void load(Place first, int32_t count, const float* centre, float* out,
                    float* squared_lengths) const {
    const Matrix rows = read(first, count, out);
    for (int32_t i = 0; i < count; ++i) {
      const int64_t at = i * rows.stride;
      squared_lengths[i] = kernels_.centre(rows.values + at, centre, dimension_, out + at);
    }
  }

  // Where the row is kept, so that it can be fetched ahead. It is never empty.
  virtual std::span<const std::byte> memory(Place place) const = 0;

  // The hit for a row that compare() gave this value.
  virtual Hit hit(Place place, double exact) const {
    return {row_score(metric_, exact), lists_.id(place), place};
  }

 protected:
  Matrix rows_at(const float* values, int32_t count) const {
    return {values, dimension_, count, dimension_};
  }

 private:
  const Kernels& kernels_;
  const PagedLists& lists_;
  int32_t dimension_;
  Metric metric_;
};

}  // namespace gpuann::cpu
