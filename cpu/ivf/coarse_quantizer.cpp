#include "cpu/ivf/coarse_quantizer.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "cpu/flat/flat_search.hpp"

namespace gpuann::cpu {

void ListAssigner::assign(float* points, std::span<uint32_t> lists, bool to_residuals,
                          const Call& call) const {
  const int32_t dimension = centroids_.shape.dimension;
  assigner_->assign({points, dimension, std::ssize(lists) / copies_}, lists.data(), call);
  for (int64_t i = std::ssize(lists) - 1; copies_ == 2 && i > 0; --i) {
    std::copy_n(points + i / 2 * dimension, dimension, points + i * dimension);
  }
  if (!to_residuals) return;
  for_each_block(threads_, std::ssize(lists), rows_per_block(dimension),
                 [&](int64_t first, int64_t end) {
                   for (int64_t i = first; i < end; ++i) {
                     float* point = points + i * dimension;
                     const float* centroid = centroids_.at(0, lists[i]);
                     for (int64_t j = 0; j < dimension; ++j) point[j] -= centroid[j];
                   }
                 });
}

void append_with_length(std::span<const float> query, std::vector<float>& out) {
  out.insert(out.end(), query.begin(), query.end());
  const auto square = [](double component) { return component * component; };
  out.push_back(static_cast<float>(
      std::sqrt(std::transform_reduce(query.begin(), query.end(), 0.0, std::plus(), square))));
}

Probes CentroidSource::probe(const Resources& resources, const RowFilter& filter, Points queries,
                             int64_t each) const {
  std::vector<float> extended;
  if (!optimistic_.empty()) {
    for (int64_t i = 0; i < queries.count; ++i)
      append_with_length({queries[i], queries[i + 1]}, extended);
    queries = {extended.data(), dimension(), queries.count};
  }
  Probes probes{each, std::vector<uint32_t>(queries.count * each)};
  std::vector<TopK> tops = takes_bytes(queries.count)
                               ? in_bytes_->scan(resources, filter, queries, each)
                               : scan_all(resources, *this, filter, queries, each);
  const auto keep = [&](int64_t i, auto& hits, Rescorer&) {
    for (int64_t j = 0; j < each; ++j) probes.lists[i * each + j] = hits[j].place.slot;
  };
  for_each_best(resources, *this, filter, tops, each, keep);
  return probes;
}

double CentroidSource::probing_cycles(double queries) const {
  return takes_bytes(queries) ? in_bytes_->cycles(queries)
                              : scan_all_cycles(*this, queries, centroids_.count);
}

}  // namespace gpuann::cpu
