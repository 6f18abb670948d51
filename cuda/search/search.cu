#include "cuda/search/search.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "cuda/filter/matches.hpp"
#include "cuda/search/conclusion.hpp"
#include "cuda/search/evidence.hpp"
#include "cuda/search/grouped_search.hpp"
#include "cuda/search/picked_rows.hpp"
#include "cuda/search/searchers.hpp"
#include "cuda/tuning.hpp"
#include "src/base/pieces.hpp"

namespace gpuann::cuda {
namespace {

// Of the queries and the results.
uint32_t row_of(const Search& search, int64_t query) {
  return search.numbers != nullptr ? search.numbers[query] : static_cast<uint32_t>(query);
}

uint32_t predicate_of(const Search& search, int64_t query) {
  return search.where.predicates[row_of(search, query)];
}

struct Locations {
  Location queries;
  Location ids;
  Location distances;
  Location counts;
};

// The scratch for one piece of the batch, and the work on it.
class PieceSearch {
 public:
  PieceSearch(Arena& arena, const SearchPlan& plan, const Locations& where)
      : search_(plan.search),
        model_(plan.model),
        masked_(arena, plan.lists),
        lists_(masked_.lists()),
        metric_(traits_of(plan.model.host.metric)),
        preparer_(arena, plan.model, search_.queries, where.queries, plan.queries),
        ids_(arena, where.ids, plan.queries * search_.results.k),
        distances_(arena, where.distances, plan.queries * search_.results.k),
        counts_(arena, where.counts, plan.queries),
        exact_distances_(arena, Location::host,
                         search_.exact_distances != nullptr ? plan.queries * search_.results.k : 0),
        evidence_(arena, Location::host, search_.evidence != nullptr ? plan.queries : 0),
        work_(arena.take<Work>(1)),
        retries_(arena.take<uint8_t>(plan.queries, Space::pinned)),
        retry_numbers_(arena.take<uint32_t>(plan.queries)) {
    if (search_.probes != 0 && Conclusion::is_needed(search_, lists_.pages)) {
      conclusion_.emplace(arena, search_, lists_, plan.queries);
      if (search_.rerank != 0 && search_.evidence != nullptr)
        hits_ = Candidates(arena, plan.queries, search_.results.k);
    }
    searcher_ =
        make_searcher(arena, {plan.gpu, plan.model, lists_, search_, plan.queries, plan.positions});
  }

  void run(Workspace& workspace, const Search& piece) const {
    const auto count = static_cast<int>(piece.queries.count);
    const Results& results = piece.results;
    const Destination output{.ids = ids_.target(results.ids),
                             .distances = distances_.target(results.distances),
                             .counts = counts_.target(results.counts),
                             .factor = metric_.distance_factor,
                             .kept = hits_};
    Destination found = conclusion_ ? Destination{.kept = conclusion_->scanned()} : output;
    found.skipped = preparer_.converter().faults();
    found.retries = retries_;
    std::memset(retries_, 0, count);

    workspace.begin(Stage::transfer);
    masked_.write(workspace);
    const RowPreparer::Prepared queries = preparer_.prepare(workspace, piece.queries);
    Asked asked{count, std::span(piece.where.predicates, piece.where ? count : 0)};
    std::vector<uint32_t> picked(piece.numbers != nullptr ? asked.predicates.size() : 0);
    for (size_t i = 0; i < picked.size(); ++i) picked[i] = predicate_of(piece, i);
    if (!picked.empty()) asked.predicates = picked;
    // Retries are rare, so the rest does not wait to hear of them; it is done again if need be.
    searcher_->search(workspace, queries, asked, found);
    conclude(workspace, queries, piece, QuerySet{count}, output);
    if (const QuerySet again = list_retries(workspace, count); again.count != 0) {
      found.retries = nullptr;
      searcher_->retry(workspace, queries, again, found);
      conclude(workspace, queries, piece, again, output);
    }

    workspace.begin(Stage::transfer);
    ids_.deliver(workspace, results.ids, count * results.k);
    distances_.deliver(workspace, results.distances, count * results.k);
    counts_.deliver(workspace, results.counts, count);
    exact_distances_.deliver(workspace, piece.exact_distances, count * results.k);
    if (has_probes()) evidence_.deliver(workspace, piece.evidence, count);
    workspace.finish();
    if (workspace.call().counted) workspace.call().work += work_of(workspace, asked);
  }

 private:
  bool has_probes() const { return searcher_->probes().items != nullptr; }

  bool rescores() const { return search_.rerank != 0 || search_.exact_distances != nullptr; }

  FinishedSearch finished(const float* coded) const {
    return {lists_.pages,
            searcher_->probes(),
            conclusion_ ? conclusion_->candidates() : Candidates{},
            hits_,
            {coded, model_.host.ivf->dimension, metric_.inner_product},
            model_.blind_rule,
            model_.blind_spots.data<float>(),
            search_.aim.finds_probes ? model_.longest_square.data<float>() : nullptr,
            preparer_.converter().faults(),
            search_.results.k,
            search_.rerank,
            rescores() ? conclusion_->scored() : nullptr};
  }

  // From the candidates of some queries to the results and their evidence. It waits for them.
  void conclude(Workspace& workspace, const RowPreparer::Prepared& prepared, const Search& piece,
                const QuerySet& set, const Destination& output) const {
    if (conclusion_) {
      workspace.begin(rescores() ? Stage::rerank : Stage::select);
      conclusion_->run(
          workspace, {prepared.stored, lists_.pages.layout.vector_dimension, metric_.inner_product},
          set, searcher_->probes(), output, exact_distances_.target(piece.exact_distances));
      if (piece.evidence != nullptr && has_probes())
        gather_evidence(workspace, finished(prepared.coded), static_cast<int>(piece.queries.count),
                        evidence_.target(piece.evidence));
    }
    workspace.finish();
  }

  Work work_of(const Workspace& workspace, const Asked& asked) const {
    if (!has_probes()) return exact_work(workspace, asked);
    Work work;
    workspace.zero(work_, sizeof work);
    count_work(workspace, finished(nullptr), asked.count, work_);
    workspace.copy(&work, work_, sizeof work);
    workspace.wait();
    return work;
  }

  Work exact_work(const Workspace& workspace, const Asked& asked) const {
    if (lists_.allowed_rows == 0) return {};
    std::vector<uint8_t> faults(asked.count);
    workspace.copy(faults.data(), preparer_.converter().faults(), faults.size());
    workspace.wait();
    Work work;
    for (int query = 0; query < asked.count; ++query) {
      if (faults[query] != 0) continue;
      work.rows_scanned += search_.where ? search_.where.matches->counts()[asked.predicates[query]]
                                         : lists_.allowed_rows;
      ++work.exact_scans;
    }
    return work;
  }

  QuerySet list_retries(const Workspace& workspace, int count) const {
    if (std::memchr(retries_, 1, count) == nullptr) return {};
    std::vector<uint32_t> numbers;
    for (int query = 0; query < count; ++query) {
      if (retries_[query] != 0) numbers.push_back(query);
    }

    workspace.copy(retry_numbers_, numbers.data(), numbers.size() * sizeof(uint32_t));
    workspace.wait();
    return {.count = static_cast<int>(numbers.size()), .numbers = retry_numbers_};
  }

  const Search& search_;
  const GpuModel& model_;
  MaskedLists masked_;
  const SearchedLists& lists_;
  MetricTraits metric_;
  RowPreparer preparer_;
  Staged<int64_t> ids_;
  Staged<float> distances_;
  Staged<int64_t> counts_;
  Staged<float> exact_distances_;
  Staged<Evidence> evidence_;
  Work* work_;
  uint8_t* retries_;  // pinned
  uint32_t* retry_numbers_;
  std::optional<Conclusion> conclusion_;
  Candidates hits_;  // by their stored vectors, for the evidence
  std::unique_ptr<Searcher> searcher_;
};

// The same for a search that has `numbers`, whose queries and results lie here and there.
class PickedSearch {
 public:
  PickedSearch(Arena& arena, const SearchPlan& plan, const Locations& where)
      : numbers_(arena, Location::host, plan.queries),
        queries_(arena, where.queries, plan.search.queries.row_bytes(), plan.queries),
        ids_(arena, where.ids, plan.search.results.k * sizeof(int64_t), plan.queries),
        distances_(arena, where.distances, plan.search.results.k * sizeof(float), plan.queries),
        counts_(arena, where.counts, sizeof(int64_t), plan.queries),
        dense_(arena, plan,
               {queries_.location(), ids_.location(), distances_.location(), counts_.location()}) {}

  void run(Workspace& workspace, const Search& piece) {
    const std::span on_host(piece.numbers, piece.queries.count);
    const RowNumbers numbers{on_host, numbers_.fetch(workspace, on_host.data(), on_host.size())};
    const Results& results = piece.results;
    Search dense = piece;
    dense.queries.data = queries_.gather(workspace, piece.queries.data, numbers);
    dense.results = {results.k, ids_.room(results.ids, numbers),
                     distances_.room(results.distances, numbers),
                     counts_.room(results.counts, numbers)};
    dense_.run(workspace, dense);
    ids_.scatter(workspace, results.ids, numbers);
    distances_.scatter(workspace, results.distances, numbers);
    counts_.scatter(workspace, results.counts, numbers);
    workspace.finish();
  }

 private:
  Staged<uint32_t> numbers_;
  PickedRows queries_;
  PickedRows ids_;
  PickedRows distances_;
  PickedRows counts_;
  PieceSearch dense_;
};

// A batch is shared evenly among streams, each of which searches one piece after another.
struct BatchCut {
  int streams;            // 1 or 2
  int64_t piece_queries;  // the most
};

// The one place where a batch is cut. divide(arena, queries) takes the scratch of a piece.
template <class Divide>
BatchCut cut_batch(const Workspace& workspace, const Model& model, const ListStatistics& lists,
                   const Search& search, Location queries, const Divide& divide) {
  // With two streams, one half crosses the bus while the other is scanned.
  const bool halves = search.probes != 0 && queries == Location::host &&
                      workspace.gpu().threads().threads() > 1 &&
                      tuning::halving_pays(search.queries.bytes(), lists.rows, model.dimension);
  const int streams = halves ? 2 : 1;
  const int64_t share = ceil_div(search.queries.count, int64_t{streams});

  // Cancellation is noticed between pieces, so they must not last long.
  int64_t most = tuning::kQueriesAtATime;
  if (workspace.cancellable()) {
    const double rows = search.probes != 0 ? lists.rows_probed(search.probes)
                        : search.where     ? search.where.rows_per_query
                                           : lists.rows;
    const double products = (rows + tuning::kRowsPerHit * search.depth()) * model.dimension;
    most = std::clamp<double>(tuning::kProductsBetweenCheckpoints / products, 1, most);
  }

  // The pieces are made even, and then smaller until their scratch fits under the cap.
  return {streams, workspace.gpu().piece_size(ceil_div(share, ceil_div(share, most)), divide)};
}

template <class Pieces>
void search_in_pieces(Gpu& gpu, const GpuModel& model, const SearchedLists& lists,
                      const Search& search, Call& call) {
  // Before the workspace, which must end first.
  const Allocation positions = allocate_positions(gpu, lists, search);
  std::optional<Workspace> own(std::in_place, gpu, call);
  const Results& results = search.results;
  const Locations where{own->locate(search.queries.data), own->locate(results.ids),
                        own->locate(results.distances), own->locate(results.counts)};
  const auto divide = [&](Arena& arena, int64_t queries) {
    return Pieces(arena, {gpu, model, lists, search, queries, positions.data<uint32_t>()}, where);
  };
  const BatchCut cut = cut_batch(*own, model.host, lists.statistics, search, where.queries, divide);

  const auto search_share = [&](Workspace& workspace, const Search& share) {
    Pieces pieces =
        workspace.divide_scratch([&](Arena& arena) { return divide(arena, cut.piece_queries); });
    for_each_piece(share.queries.count, cut.piece_queries, [&](Piece piece) {
      if (piece.start > 0) workspace.checkpoint();
      pieces.run(workspace, share.slice(piece));
    });
  };
  if (cut.streams == 1) return search_share(*own, search);

  own.reset();  // this thread may take a half, and can hold only one workspace
  std::array calls{call.without_progress(), call.without_progress()};
  gpu.threads().parallel_for(cut.streams, [&](int64_t half) {
    Workspace workspace(gpu, calls[half]);
    search_share(workspace, search.slice(even_share(search.queries.count, cut.streams, half)));
  });
  for (const Call& half : calls) call.add_part(half);
}

void search_batch(Gpu& gpu, const GpuModel& model, const SearchedLists& lists, const Search& search,
                  Call& call) {
  if (search.queries.count == 0) return;
  if (search.numbers != nullptr)
    return search_in_pieces<PickedSearch>(gpu, model, lists, search, call);
  search_in_pieces<PieceSearch>(gpu, model, lists, search, call);
}

// A predicate with too many rows for the grouped search's scratch is searched alone, by its mask.
void search_passing_rows(Gpu& gpu, const GpuModel& model, const SearchedLists& lists,
                         const Search& search, Call& call) {
  const PageLayout& layout = lists.pages.layout;
  const GpuMatches& matches = GpuMatches::of(search);
  if (matches.has_estimates()) {
    std::vector<uint32_t> predicates(search.queries.count);
    for (size_t i = 0; i < predicates.size(); ++i) predicates[i] = predicate_of(search, i);
    matches.make_exact(predicates, call);
  }
  const uint32_t most_rows = GroupedSearch::most_rows(gpu, layout);
  if (matches.largest_count() <= most_rows) return search_batch(gpu, model, lists, search, call);

  std::vector<uint32_t> grouped;
  std::map<uint32_t, std::vector<uint32_t>> apart;  // by predicate
  for (int64_t i = 0; i < search.queries.count; ++i) {
    const uint32_t predicate = predicate_of(search, i);
    const bool fits = matches.counts()[predicate] <= most_rows;
    (fits ? grouped : apart[predicate]).push_back(row_of(search, i));
  }
  if (!grouped.empty()) search_batch(gpu, model, lists, search.picking(grouped), call);
  for (const auto& [predicate, numbers] : apart) {
    call.checkpoint();
    const std::unique_ptr<Mask> mask = matches.make_mask(predicate, call);
    Search part = search.picking(numbers);
    part.where = {};
    part.mask = mask.get();
    if (layout.vector_bytes == 0) part.probes = model.host.lists();
    search_batch(gpu, model, lists.through(part.mask), part, call);
  }
}

}  // namespace

void search_lists(Gpu& gpu, const GpuModel& model, const SearchedLists& lists, const Search& search,
                  Call& call) {
  if (search.probes == 0 && search.where)
    return search_passing_rows(gpu, model, lists, search, call);
  search_batch(gpu, model, lists, search, call);
}

}  // namespace gpuann::cuda
