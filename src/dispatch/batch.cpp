#include "src/dispatch/batch.hpp"

#include <algorithm>

#include "src/dispatch/planner.hpp"
#include "src/dispatch/results.hpp"
#include "src/dispatch/rounds.hpp"

namespace gpuann {
namespace {

// Batches of these sizes run at full speed.
constexpr int64_t kQueriesPerGpu = 16384;
constexpr int64_t kQueriesPerThread = 256;

int64_t queries_between_reports(Context& context, const Call& call) {
  if (call.progress == nullptr && call.cancel == nullptr) return INT64_MAX;
  return context.has_gpus() ? kQueriesPerGpu * context.device_count()
                            : kQueriesPerThread * context.threads().threads();
}

void search_store(const Stores& stores, int32_t device, Search search, Call& call) {
  if (!stores.masks.empty()) search.mask = stores.masks[device].get();
  if (search.where)
    return search_with_predicates(*stores.stores[device], stores.rows, search, call);
  if (search.aim.recall != 0) return search_in_rounds(*stores.stores[device], search, call);
  stores.stores[device]->search(search, call);
}

void search_replicas(Context& context, const Stores& stores, const Search& search, Call& call) {
  const int64_t queries = search.queries.count;
  const auto devices = static_cast<int32_t>(std::min<int64_t>(std::ssize(stores.stores), queries));
  context.side_by_side(devices, call, [&](int32_t device, Call& device_call) {
    search_store(stores, device, search.slice(even_share(queries, devices, device)), device_call);
  });
}

// At a fixed depth shards do not re-rank, since each would pick candidates of its own. They give
// their best codes with exact distances beside them, and the merge picks the candidates that one
// device would. For a recall, each shard meets it among its own rows.
int64_t shared_depth(const Search& search) { return search.aim.recall == 0 ? search.rerank : 0; }

void search_shards(Context& context, const Stores& stores, const Search& search, Parts parts,
                   Call& call) {
  const auto shards = static_cast<int32_t>(stores.stores.size());
  if (shared_depth(search) > 0) parts.exact_distances.resize(parts.ids.size());
  context.side_by_side(shards, call, [&](int32_t device, Call& device_call) {
    Search partial = search;
    partial.results = parts.part(device);
    if (shared_depth(search) > 0) {
      partial.rerank = 0;
      partial.exact_distances = &parts.exact_distances[parts.offset(device, 0)];
    }
    search_store(stores, device, partial, device_call);
  });
  const Results& results = search.results;
  if (stores.round > 0) parts.download(context, shards, results.ids, results.distances, call);
  merge_parts(context, stores.metric, parts, results, call);
}

}  // namespace

void search_batch(Context& context, const Stores& stores, const Search& search, Call& call) {
  const int64_t queries = search.queries.count;
  for_each_piece(queries, queries_between_reports(context, call), [&](Piece piece) {
    search_piece(context, stores, search.slice(piece), call);
    call.report(kSearchTask, stores.round * queries + piece.end(), stores.rounds * queries);
  });
}

void search_piece(Context& context, const Stores& stores, const Search& search, Call& call) {
  const int64_t parts = std::ssize(stores.stores) + (stores.round > 0 ? 1 : 0);
  if (!stores.sharded || parts == 1) return search_replicas(context, stores, search, call);
  const int64_t depth = std::max(search.results.k, shared_depth(search));
  for_each_piece(search.queries.count, most_queries_on_host(parts * depth), [&](Piece run) {
    search_shards(context, stores, search.slice(run), Parts(parts, run.count, depth), call);
  });
}

}  // namespace gpuann
