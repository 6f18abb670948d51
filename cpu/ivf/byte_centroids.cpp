#include "cpu/ivf/byte_centroids.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/gemm/error_bound.hpp"
#include "cpu/topk/select.hpp"

namespace gpuann::cpu {
namespace {

constexpr int64_t kMostCentroidsOfTask = 4096;

std::vector<float> centre_of(Points centroids) {
  std::vector<float> centre(centroids.dimension);
  find_origin(
      centroids.count, [&](int64_t list) { return centroids[list]; }, centre);
  return centre;
}

// Offers those of a task's centroids that may be among its best k.
void offer_best(const RowFilter& filter, int64_t first, float base, float margin,
                std::span<float> scores, TopK& top, Rescorer& rescorer) {
  const RowSource& source = rescorer.source();
  const auto place = [&](size_t row) { return Place{0, static_cast<uint32_t>(first + row)}; };
  if (margin == kInfinity) std::ranges::fill(scores, 0);  // they may be NaN
  for (size_t row = 0; row < scores.size(); row += kMaskRows) {
    for (uint32_t others = ~source.eligible(place(row), filter); others != 0; others &= others - 1)
      scores[row + std::countr_zero(others)] = kInfinity;
  }
  Uncleared<float> spare;
  const float limit = bound_of_least(source.kernels(), scores, top.k(), spare) + 2 * margin;
  for (size_t row = 0; row < scores.size(); row += kMaskRows) {
    const uint32_t mask =
        source.kernels().mask_values(&scores[row], 1, limit) & source.eligible(place(row), filter);
    if (mask != 0) top.offer({place(row), mask, &scores[row], 1, base, margin}, rescorer);
  }
}

}  // namespace

ByteCentroids::ByteCentroids(const RowSource& source, Points centroids)
    : source_(source),
      centre_(centre_of(centroids)),
      matrix_(source.kernels(), centroids, centre_.data()) {}

// As in the list-major scan, a score is that of the centre plus a product.
std::vector<TopK> ByteCentroids::scan(const Resources& resources, const RowFilter& filter,
                                      Points queries, int64_t k) const {
  const bool by_product = source_.inner_product();
  const int64_t workers =
      std::clamp<int64_t>(static_cast<int64_t>(cycles(queries.count)) / kCyclesWorthSharing, 1,
                          resources.threads.threads());
  const int64_t task_rows =
      std::min(round_up(ceil_div(matrix_.rows(), workers), kMaskRows), kMostCentroidsOfTask);
  const std::vector<float> zeros(by_product ? std::max<int64_t>(queries.dimension, task_rows) : 0);
  ByteMatrix::Vectors vectors;
  matrix_.round(queries, by_product ? zeros.data() : centre_.data(), by_product ? -1 : -2, vectors);

  std::vector<TopK> tops = open_top_ks(queries, k);
  for_each_block(resources.threads, matrix_.rows(), task_rows, [&](int64_t first, int64_t end) {
    filter.checkpoint();
    const Piece rows{first, end - first};
    Uncleared<float> scores(queries.count * rows.count);
    matrix_.multiply(vectors, rows, by_product ? zeros.data() : matrix_.squared_lengths() + first,
                     scores.data(), rows.count);
    Rescorer rescorer(source_);
    for (int64_t i = 0; i < queries.count; ++i) {
      const OriginScore base = rescorer.base(queries[i], centre_.data());
      const float margin = vectors.most_error + ErrorBound(queries.dimension)
                                                    .margin(base.score, base.query_norm,
                                                            matrix_.most_length(), by_product);
      offer_best(filter, first, base.score, margin, rows_of(std::span(scores), {i, 1}, rows.count),
                 tops[i], rescorer);
    }
  });
  return tops;
}

}  // namespace gpuann::cpu
