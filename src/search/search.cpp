#include "src/search/search.hpp"

#include <algorithm>
#include <vector>

#include "src/context/context.hpp"
#include "src/dispatch/batch.hpp"
#include "src/dispatch/results.hpp"

namespace gpuann {
namespace {

constexpr uint64_t kRowOverhead = 16;  // bytes that a store may keep beside each vector

// A row's id is its number among the caller's vectors.
std::unique_ptr<Store> store_rows(Device& device, const std::shared_ptr<const Model>& model,
                                  const Rows& rows, Call& call) {
  auto store = device.create_store(model, {});
  std::vector<Place> places;
  std::vector<int64_t> ids;
  for_each_piece(rows.count, store->batch_rows(), [&](Piece piece) {
    call.checkpoint();
    places.resize(piece.count);
    ids.resize(piece.count);
    for (int64_t i = 0; i < piece.count; ++i) {
      places[i] = {0, static_cast<uint32_t>(piece.start + i)};
      ids[i] = rows.first + piece.start + i;
    }
    store->encode(rows.slice(piece.start, piece.count), call)->write(places, ids, {}, {});
  });
  const ListState list{0, static_cast<uint32_t>(rows.count), true};
  store->publish({&list, 1});
  return store;
}

std::vector<std::unique_ptr<Store>> store_round(Context& context,
                                                const std::shared_ptr<const Model>& model,
                                                const Rows& rows, Call& call) {
  const auto devices = static_cast<int32_t>(std::min<int64_t>(context.device_count(), rows.count));
  std::vector<std::unique_ptr<Store>> stores(devices);
  context.side_by_side(devices, call, [&](int32_t device, Call& device_call) {
    const Piece share = even_share(rows.count, devices, device);
    stores[device] = store_rows(context.device(device), model, rows.slice(share.start, share.count),
                                device_call);
  });
  return stores;
}

int64_t most_rows_in_round(Context& context, const Model& model) {
  uint64_t rows = kMaxRows;
  for (int32_t device = 0; device < context.device_count(); ++device) {
    const uint64_t bytes = context.device(device).memory().scratch_cap;
    rows = std::min(rows, bytes / (model.vector_bytes() + kRowOverhead));
  }
  return std::max<int64_t>(static_cast<int64_t>(rows), 1) * context.device_count();
}

// The result may refer to `buffer`.
Where where_of(const SearchOptions& options, int64_t queries, std::vector<uint32_t>& buffer) {
  const PredicateTable& table = options.predicates->table();
  const std::span<const uint32_t> numbers = options.predicates->numbers();
  if (numbers.size() == 1) {
    buffer.resize(queries);
  } else if (options.picked.empty()) {
    return {&table, numbers.data() + options.first_query};
  } else {
    for (const int64_t query : options.picked)
      buffer.push_back(numbers[options.first_query + query]);
  }
  return {&table, buffer.data()};
}

}  // namespace

void check_search(const Settings& settings, const SearchOptions& options) {
  check_search_options(settings, options.given);
  if (options.predicates && options.predicates->attributes_needed() > settings.attributes) {
    refuse("predicates has a condition on attribute ", options.predicates->attributes_needed() - 1,
           ", but the index has ", settings.attributes, " attributes");
  }
}

void search_index(const View& view, const Rows& queries, const SearchOptions& options,
                  const Results& results, Call& call) {
  const Settings& settings = view.settings();
  const gpuann_search_options& given = options.given;
  check_search(settings, options);
  if (view.rows() == 0) {
    return write_no_hits(*view.context(), metric_of(settings), queries.count, results, call);
  }
  const InvertedLists& invlists = *view.invlists();
  Search search{queries, results};
  std::vector<uint32_t> predicates;
  if (options.predicates && options.predicates->attributes_needed() > 0) {
    search.where = where_of(options, queries.count, predicates);
  }
  if (const Model& model = *invlists.model(); model.ivf) {
    const int64_t probes = given.probes != 0 ? given.probes : settings.probes;
    search.probes =
        static_cast<int32_t>(std::min<int64_t>(probes * options.widening, model.lists()));
    search.rerank = rerank_depth(settings, model, given.rerank, results.k);
    search.scan = given.scan != 0 ? static_cast<Scan>(given.scan) : options.scan;
    const double recall = recall_aimed_at(settings, given);
    const bool finds_depth = search.rerank > 0 && given.rerank == 0 && settings.rerank == 0;
    if (finds_depth && recall != 0) search.rerank = model.codec->first_rerank(results.k);
    if (recall != 0 || finds_depth || options.predicates)
      search.aim = {recall != 0 ? recall : kDefaultRecall, recall != 0, finds_depth,
                    model.ivf->spills, invlists.clustered()};
    if (options.predicates) {
      search.aim.fills = true;
      search.aim.raises_probes = recall == 0 && given.probes == 0;
      search.aim.keeps_to_scan = given.scan != 0;
    }
    // By inner product queries are not drawn to the crowded lists, as they are by distance.
    if (model.ivf->is_optimistic())
      search.rows_per_probe =
          1.0 * view.rows() * model.copies() / invlists.shards() / model.lists();
  }
  if (!options.filter) return invlists.search(search, {}, call);
  options.filter->prepared_for(invlists)->search(search, given.probes == 0, call);
}

// The vectors pass through the devices in rounds. In a round each device holds one piece of them in
// a flat store, and the stores are searched as shards, with the best hits so far as one more part.
void search_exactly(Context& context, Metric metric, const Rows& vectors, const Rows& queries,
                    const Results& results, Call& call) {
  if (vectors.count == 0) return write_no_hits(context, metric, queries.count, results, call);

  const auto model = std::make_shared<const Model>(
      Model{vectors.dimension, metric, {}, VectorType::f32, std::nullopt});
  const int64_t rounds = ceil_div(vectors.count, most_rows_in_round(context, *model));

  call.report(kSearchTask, 0, rounds * queries.count);
  for (int64_t round = 0; round < rounds; ++round) {
    const Piece rows = even_share(vectors.count, rounds, round);
    const auto stores = store_round(context, model, vectors.slice(rows.start, rows.count), call);
    search_batch(
        context,
        {.stores = stores, .metric = metric, .sharded = true, .round = round, .rounds = rounds},
        {queries, results}, call);
  }
}

}  // namespace gpuann
