#include "src/toolbox/knn_graph.hpp"

#include <algorithm>

#include "src/dispatch/results.hpp"
#include "src/index/index.hpp"
#include "src/index/training.hpp"
#include "src/search/search.hpp"

namespace gpuann {
namespace {

gpuann_index_options graph_index_options(int64_t rows, const GraphParams& params, int64_t k) {
  gpuann_index_options options{};
  options.kind = params.recall < 1 && rows > kMostExactRows ? GPUANN_KIND_AUTO : GPUANN_KIND_FLAT;
  options.metric = static_cast<int32_t>(params.metric);
  options.seed = params.seed;
  // A row finds itself for nothing, so all the misses fall on the other k hits.
  options.recall = 1 - (1 - params.recall) * k / (k + 1);
  return options;
}

// A row may be missing from its own hits: behind its copies, or under inner product.
template <class Element>
void copy_but_one(const Element* hits, int64_t k, int64_t left_out, Element* to) {
  std::copy(hits + left_out + 1, hits + k + 1, std::copy_n(hits, left_out, to));
}

void drop_own_hits(const HostResults& found, Piece rows, const Results& to, ThreadPool& threads) {
  constexpr int64_t kRowsToTrim = 2048;
  const int64_t k = to.k;
  threads.parallel_for(ceil_div(rows.count, kRowsToTrim), [&](int64_t task) {
    const int64_t end = std::min(rows.count, (task + 1) * kRowsToTrim);
    for (int64_t row = task * kRowsToTrim; row < end; ++row) {
      const int64_t* ids = &found.ids[row * found.k];
      const int64_t own = std::find(ids, ids + k, rows.start + row) - ids;
      copy_but_one(ids, k, own, to.ids + row * k);
      copy_but_one(&found.distances[row * found.k], k, own, to.distances + row * k);
    }
  });
}

}  // namespace

void build_knn_graph(const std::shared_ptr<Context>& context, const Rows& rows,
                     const GraphParams& params, const Results& results, Call& call) {
  if (rows.count == 0) return;
  const int64_t k = results.k;
  Index index(context, rows.dimension, graph_index_options(rows.count, params, k));
  index.train(rows, call);
  index.add(rows, nullptr, {}, KnownIds::refuse, call);

  const Device& device = context->device(0);
  const bool direct = device.on_host(results.ids, call) && device.on_host(results.distances, call);
  const int64_t most_rows = std::min(rows.count, most_queries_on_host(k + 1));
  HostResults found(most_rows, k + 1);
  HostResults staged(direct ? 0 : most_rows, k);
  const View view(index, call);
  for_each_piece(rows.count, most_rows, [&](Piece piece) {
    call.report("finding neighbours", piece.start, rows.count);
    {
      QuietCall quiet(call);
      search_index(view, rows.slice(piece.start, piece.count), {}, found.results(), quiet);
    }
    const Results to = results.from(piece.start);
    drop_own_hits(found, piece, direct ? to : staged.results(), context->threads());
    if (direct) return;
    context->upload(to.ids, staged.ids.data(), piece.count * k * sizeof(int64_t), call);
    context->upload(to.distances, staged.distances.data(), piece.count * k * sizeof(float), call);
  });
  call.report("finding neighbours", rows.count, rows.count);
}

}  // namespace gpuann
