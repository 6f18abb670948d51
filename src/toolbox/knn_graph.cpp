#include "src/toolbox/knn_graph.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "src/dispatch/results.hpp"
#include "src/index/index.hpp"
#include "src/index/training.hpp"
#include "src/ivf/training.hpp"
#include "src/search/search.hpp"
#include "src/tuning/recall_evaluator.hpp"

namespace gpuann {
namespace {

gpuann_index_options graph_index_options(int64_t rows, const GraphParams& params, int64_t k) {
  gpuann_index_options options{};
  options.kind = params.recall < 1 && rows > kMostExactRows ? GPUANN_KIND_AUTO : GPUANN_KIND_FLAT;
  options.metric = static_cast<int32_t>(params.metric);
  // Half of a GPU's usual lists take longer to search, but by less than they save in training.
  options.lists = default_lists(rows, rows);
  options.seed = params.seed;
  // A row finds itself for nothing, so all the misses fall on the other k hits.
  options.recall = 1 - (1 - params.recall) * k / (k + 1);
  return options;
}

// So many lists hold k + 1 rows, whichever they are.
int32_t probes_that_fill(const InvertedLists& invlists, int64_t k) {
  std::vector<int64_t> sizes(invlists.model()->lists());
  for (uint32_t list = 0; list < sizes.size(); ++list)
    sizes[list] = invlists.list_ids(0).rows(list);
  std::erase(sizes, 0);
  std::ranges::sort(sizes);
  std::partial_sum(sizes.begin(), sizes.end(), sizes.begin());
  return std::ranges::lower_bound(sizes, (k + 1) * invlists.model()->copies()) - sizes.begin() + 1;
}

// The queries are the rows, so a sample of those shows truly what fixed probes find. They are
// faster than searches that check themselves, which are left for rows that need many.
SearchOptions fit_search(const View& view, int64_t k, double recall, Call& call) {
  constexpr int64_t kSample = 1000;
  constexpr int64_t kFewestRows = 32 * kSample;
  constexpr int64_t kMostK = 1024;
  constexpr double kFewestProbes = 0.25;  // these two over the square root of the lists
  constexpr double kMostProbes = 2;
  if (is_flat(view.settings()) || view.rows() < kFewestRows || k > kMostK) return {};
  const double root = std::sqrt(view.settings().lists);
  const Workload sample{
      .sample = {nullptr, ElementType::f32, view.dimension(), kSample}, .k = k, .filter = {}};
  QuietCall quiet(call);
  RecallEvaluator evaluator(view, sample, quiet);
  SearchOptions options;
  options.given.rerank =
      static_cast<int32_t>(view.invlists()->model()->codec->first_rerank(k) * 3 / 4 + 1);
  for (int32_t probes = std::max<int32_t>(std::lround(kFewestProbes * root),
                                          probes_that_fill(*view.invlists(), k));
       probes <= kMostProbes * root; probes += probes / 5 + 1) {
    options.given.probes = probes;
    if (evaluator.recall({probes, options.given.rerank}).bound >= recall) return options;
  }
  return {};
}

}  // namespace

void build_knn_graph(const std::shared_ptr<Context>& context, const Rows& rows,
                     const GraphParams& params, const Results& results, Call& call) {
  if (rows.count == 0) return;
  const int64_t k = results.k;
  Index index(context, rows.dimension, graph_index_options(rows.count, params, k));
  index.train(rows, call);
  index.add(rows, nullptr, {}, KnownIds::refuse, call);

  const int64_t most_rows = std::min(rows.count, most_queries_on_host(k + 1));
  const std::unique_ptr<GraphHits> hits = context->device(0).graph_hits(most_rows, k);
  const View view(index, call);
  const SearchOptions options = fit_search(view, k, params.recall, call);
  for_each_piece(rows.count, most_rows, [&](Piece piece) {
    call.report("finding neighbours", piece.start, rows.count);
    QuietCall quiet(call);
    search_index(view, rows.slice(piece.start, piece.count), options, hits->room(), quiet);
    hits->deliver(piece, results.from(piece.start), quiet);
  });
  call.report("finding neighbours", rows.count, rows.count);
}

}  // namespace gpuann
