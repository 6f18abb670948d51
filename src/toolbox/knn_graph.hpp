// The k-nearest-neighbour graph: the k nearest other rows of every row. The rows are put in an
// index of the automatic kind and searched for in it, for k + 1 hits, of which each row's own is
// dropped.
#pragma once

#include <cstdint>
#include <memory>

#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"
#include "src/context/context.hpp"

namespace gpuann {

struct GraphParams {
  Metric metric = Metric::l2;
  double recall = 0;
  uint64_t seed = 0;
};

// `results.k` is below kMaxK.
void build_knn_graph(const std::shared_ptr<Context>& context, const Rows& rows,
                     const GraphParams& params, const Results& results, Call& call);

}  // namespace gpuann
