#include "cuda/search/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "cuda/filter/matches.hpp"
#include "cuda/flat/direct_scan.hpp"
#include "cuda/flat/pruned_search.hpp"
#include "cuda/ivf/nearest_lists.hpp"
#include "cuda/pages/gather.hpp"
#include "cuda/search/conclusion.hpp"
#include "cuda/search/evidence.hpp"
#include "cuda/search/grouped_search.hpp"
#include "cuda/search/picked_rows.hpp"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"
#include "src/base/pieces.hpp"

namespace gpuann::cuda {
namespace {

uint32_t keep_of(const Search& search) {
  return static_cast<uint32_t>(search.probes != 0 ? search.depth() : search.results.k);
}

// Of the queries and the results.
uint32_t row_of(const Search& search, int64_t query) {
  return search.numbers != nullptr ? search.numbers[query] : static_cast<uint32_t>(query);
}

uint32_t predicate_of(const Search& search, int64_t query) {
  return search.where.predicates[row_of(search, query)];
}

// ---- Searchers
//
// The part of a search that differs between kinds of index: from prepared queries to their best
// rows.

// What a searcher is sized from.
struct SearchPlan {
  const Gpu& gpu;
  const GpuModel& model;
  const SearchedLists& lists;
  const Search& search;
  int64_t queries;  // the most at a time
  uint32_t keep;
  uint32_t* positions;  // room for those of an exact scan, if the scratch has none

  bool inner_product() const { return traits_of(model.host.metric).inner_product; }
};

// Some of a search's queries.
struct Asked {
  int count;
  std::span<const uint32_t> predicates;  // [query], in host memory; empty if there are none
};

// Holds scratch memory. Both functions only queue their work.
class Searcher {
 public:
  virtual ~Searcher() = default;

  // By the fastest way, which may mark some of the queries in `destination.retries`.
  virtual void search(Workspace& workspace, const RowPreparer::Prepared& queries,
                      const Asked& asked, const Destination& destination) = 0;

  // After search(), for those that it marked: by a way that never fails.
  virtual void retry(Workspace& /*workspace*/, const RowPreparer::Prepared& /*queries*/,
                     const QuerySet& /*set*/, const Destination& /*destination*/) const {}

  // After search(): each query's lists. Null if it scans stored vectors.
  virtual Candidates probes() const { return {}; }
};

size_t position_bytes(const SearchedLists& lists) {
  return (lists.allowed_rows + 1) * sizeof(uint32_t);
}

bool positions_fit(const Gpu& gpu, const SearchedLists& lists) {
  return position_bytes(lists) <= gpu.scratch_cap() / 4;
}

// A flat index can do without gathering, by way of its mask.
bool gathers(const Gpu& gpu, const SearchedLists& lists) {
  return lists.statistics.lists > 1 ||
         (lists.allowed_share <= tuning::kMostGatheredShare && positions_fit(gpu, lists));
}

PrunedSearch::Size exact_size(const Gpu& gpu, const SearchedLists& lists, int64_t queries,
                              uint32_t keep) {
  const bool gathered = gathers(gpu, lists);
  return {.queries = queries,
          .rows = gathered ? lists.allowed_rows : lists.first_list.rows,
          .dimension = lists.pages.layout.vector_dimension,
          .keep = keep,
          .allowed_share = gathered ? 1 : lists.allowed_share,
          .budget = gpu.scratch_cap() / 4};
}

// Exact search of the stored vectors.
class FlatSearcher final : public Searcher {
 public:
  FlatSearcher(Arena& arena, const SearchPlan& plan)
      : FlatSearcher(arena, plan, exact_size(plan.gpu, plan.lists, plan.queries, plan.keep)) {}

  void search(Workspace& workspace, const RowPreparer::Prepared& prepared, const Asked& asked,
              const Destination& destination) override {
    if (to_gather_ != nullptr) gather_positions(workspace, lists_, to_gather_);
    if (pruned_) {
      pruned_->run(workspace, stored(prepared), asked.count, lists_.pages, run_, destination);
    } else {
      retry(workspace, prepared, QuerySet{asked.count}, destination);
    }
  }

  void retry(Workspace& workspace, const RowPreparer::Prepared& prepared, const QuerySet& all,
             const Destination& destination) const override {
    const auto scan = [&](const QuerySet& set, const DenseKeys& keys, uint32_t first_row) {
      return scan_vectors(workspace, stored(prepared), set, lists_.pages, run_, first_row, keys);
    };
    dense_.run(workspace, all, scan, NoRescorer{lists_.pages, run_.gathered}, destination);
  }

 private:
  FlatSearcher(Arena& arena, const SearchPlan& plan, const PrunedSearch::Size& size)
      : lists_(plan.lists),
        inner_product_(plan.inner_product()),
        run_{lists_.first_list.first * kPageRows, static_cast<uint32_t>(size.rows)},
        pruned_(PrunedSearch::suits(size) ? std::optional(PrunedSearch(arena, size))
                                          : std::nullopt),
        dense_(
            arena,
            {.queries = plan.queries,
             .rows = round_up(size.rows, int64_t{kPageRows}),
             .keep = plan.keep,
             .group = tuning::groups_by_page(size.rows, plan.keep) ? kPageRows + 0U : kDirectGroup,
             .budget = std::min(plan.gpu.scratch_cap() / 4,
                                pruned_ ? tuning::kRetryScoreBytes : tuning::kScanScoreBytes)}) {
    if (size.rows == 0 || !gathers(plan.gpu, lists_)) return;
    if (lists_.positions == nullptr)
      to_gather_ = plan.positions != nullptr ? plan.positions : arena.take<uint32_t>(size.rows + 1);
    run_ = {0, run_.rows, to_gather_ != nullptr ? to_gather_ : lists_.positions};
  }

  Queries stored(const RowPreparer::Prepared& prepared) const {
    return {prepared.stored, lists_.pages.layout.vector_dimension, inner_product_};
  }

  const SearchedLists& lists_;
  bool inner_product_;
  RowRun run_;
  uint32_t* to_gather_ = nullptr;
  std::optional<PrunedSearch> pruned_;
  DenseSearch dense_;
};

// Exact search of the rows that pass each query's predicate.
class GroupedSearcher final : public Searcher {
 public:
  GroupedSearcher(Arena& arena, const SearchPlan& plan)
      : grouped_(arena, plan.gpu, plan.model, plan.search, plan.queries) {}

  void search(Workspace& workspace, const RowPreparer::Prepared& prepared, const Asked& asked,
              const Destination& destination) override {
    grouped_.run(workspace, prepared, asked.predicates, destination);
  }

 private:
  GroupedSearch grouped_;
};

CodeSearch code_search(const Gpu& gpu, const GpuModel& model, const SearchedLists& lists,
                       const Search& search, int64_t queries) {
  const auto probes =
      static_cast<int32_t>(std::min<int64_t>(search.probes, lists.statistics.probed_lists));
  const bool by_query = search.where && search.scan != Scan::residual_tables;
  return {gpu,
          lists,
          queries,
          probes,
          keep_of(search) * lists.pages.layout.copies,
          traits_of(model.host.metric).inner_product,
          by_query ? Scan::query_major : search.scan,
          static_cast<bool>(search.where)};
}

// Chooses each query's lists, and has the codec scan them.
class IvfSearcher final : public Searcher {
 public:
  IvfSearcher(Arena& arena, const SearchPlan& plan)
      : ivf_(*plan.model.ivf),
        excluded_(plan.lists.excluded),
        inner_product_(plan.inner_product()),
        probes_by_product_(plan.model.host.ivf->probes_by_product) {
    const CodeSearch coded =
        code_search(plan.gpu, plan.model, plan.lists, plan.search, plan.queries);
    const int32_t probes = coded.probes;
    if (plan.search.where) {
      matches_ = &GpuMatches::of(plan.search);
      upload_.emplace(arena, matches_->upload_bytes() + Upload::room_for<uint32_t>(plan.queries));
    }
    probes_ = Candidates(arena, plan.queries, probes);
    float* const distances = arena.take<float>(plan.queries * probes);

    // Probing ends before any scan starts, so they share their scratch.
    const size_t shared = arena.mark();
    probe_selector_.emplace(arena, plan.gpu, ivf_.for_probing(), plan.queries, probes);
    arena.rewind(shared);
    scans_ = plan.model.codec->make_scans(arena, coded);
    if (scans_.takes_distances && probe_selector_->on_tensor_cores() && !probes_by_product_)
      distances_ = distances;
  }

  void search(Workspace& workspace, const RowPreparer::Prepared& queries, const Asked& asked,
              const Destination& destination) override {
    const int count = asked.count;
    workspace.begin(Stage::coarse);
    if (upload_) {
      Upload upload = *upload_;
      predicates_ = {matches_->table_in(upload), upload.add(asked.predicates)};
      upload.send(workspace);
    }
    const CentroidView& centroids = ivf_.for_probing();
    probe_selector_->select(
        workspace, centroids,
        {queries.coded, centroids.dimension, probes_by_product_, queries.lengths}, count, excluded_,
        destination.skipped, probes_, distances_);
    scan(scans_.fast ? *scans_.fast : *scans_.fallback, workspace, queries, QuerySet{count},
         destination);
  }

  void retry(Workspace& workspace, const RowPreparer::Prepared& queries, const QuerySet& set,
             const Destination& destination) const override {
    scan(*scans_.fallback, workspace, queries, set, destination);
  }

  Candidates probes() const override { return probes_; }

 private:
  void scan(const CodeScan& how, Workspace& workspace, const RowPreparer::Prepared& queries,
            const QuerySet& set, const Destination& destination) const {
    const ProbedQueries input{{queries.coded, ivf_.for_assigning().dimension, inner_product_},
                              probes_,
                              distances_,
                              predicates_};
    how.run(workspace, input, set, destination);
  }

  const GpuIvf& ivf_;
  const uint8_t* excluded_;
  bool inner_product_;
  bool probes_by_product_;
  Candidates probes_;
  float* distances_ = nullptr;
  const GpuMatches* matches_ = nullptr;
  std::optional<Upload> upload_;
  QueryPredicates predicates_;  // of the last search()
  std::optional<ProbeSelector> probe_selector_;
  CodeScans scans_;
};

// With no list to probe there are no rows, which the flat search finds as well as any.
std::unique_ptr<Searcher> make_searcher(Arena& arena, const SearchPlan& plan) {
  if (plan.search.probes == 0 && plan.search.where)
    return std::make_unique<GroupedSearcher>(arena, plan);
  if (plan.search.probes != 0 && plan.lists.statistics.probed_lists > 0)
    return std::make_unique<IvfSearcher>(arena, plan);
  return std::make_unique<FlatSearcher>(arena, plan);
}

// ---- Pieces of a batch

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
      conclusion_.emplace(arena, search_, lists_.pages, plan.queries);
      if (search_.rerank != 0 && search_.evidence != nullptr)
        hits_ = Candidates(arena, plan.queries, search_.results.k);
    }
    searcher_ = make_searcher(
        arena, {plan.gpu, plan.model, lists_, search_, plan.queries, plan.keep, plan.positions});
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
            search_.exact_distances != nullptr ? search_.results.k : search_.rerank};
  }

  // From the candidates of some queries to the results and their evidence. It waits for them.
  void conclude(Workspace& workspace, const RowPreparer::Prepared& prepared, const Search& piece,
                const QuerySet& set, const Destination& output) const {
    if (conclusion_) {
      const bool rescores = search_.rerank != 0 || search_.exact_distances != nullptr;
      workspace.begin(rescores ? Stage::rerank : Stage::select);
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
  Allocation positions;  // before the workspace, which must end first
  if (search.probes == 0 && !search.where && gathers(gpu, lists) && !positions_fit(gpu, lists))
    positions = Allocation(gpu.heap(), position_bytes(lists));
  std::optional<Workspace> own(std::in_place, gpu, call);
  const Results& results = search.results;
  const Locations where{own->locate(search.queries.data), own->locate(results.ids),
                        own->locate(results.distances), own->locate(results.counts)};
  const auto divide = [&](Arena& arena, int64_t queries) {
    return Pieces(arena,
                  {gpu, model, lists, search, queries, keep_of(search), positions.data<uint32_t>()},
                  where);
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

double search_seconds(const Gpu& gpu, const GpuModel& model, SearchedLists lists,
                      const Search& search) {
  using namespace tuning;
  if (const double passing = search.where.rows_per_query; passing != 0 && !search.where) {
    lists.allowed_share *= (passing + 1) / static_cast<double>(lists.allowed_rows + 1);
    lists.allowed_rows = std::llround(passing);
  }
  const auto queries = static_cast<double>(search.queries.count);
  const PageLayout& layout = lists.pages.layout;
  const double dimension = layout.vector_dimension;
  const double vector_seconds =
      layout.vector_bytes * (lists.vectors_on_host ? kSecondsPerHostByte : kSecondsPerByte);
  const uint32_t keep = keep_of(search);
  if (search.probes != 0) {
    const int32_t probes = std::min<int64_t>(search.probes, lists.statistics.probed_lists);
    const double coarse = lists.statistics.lists * exact_pair_seconds(model.host.ivf->dimension);
    const double candidate = kSecondsPerCandidate + (search.rerank != 0 ? vector_seconds : 0);
    SearchedLists seen = lists;
    if (search.rows_per_probe != 0)
      seen.statistics.squared_rows = search.rows_per_probe * lists.statistics.rows;
    return kSearchStartSeconds + keep * kSecondsPerKept +
           probes * probe_latency(model.host.ivf->dimension) +
           queries * (coarse + probes * kSecondsPerCandidate + keep * candidate) +
           filter_slowdown(lists.allowed_share) *
               model.codec->scan_seconds(
                   code_search(gpu, model, seen, search, search.queries.count));
  }
  if (search.where) return GroupedSearch::seconds(model.host, lists, search);
  if (!positions_fit(gpu, lists)) return INFINITY;
  const auto rows = static_cast<double>(lists.allowed_rows);
  if (!PrunedSearch::suits(exact_size(gpu, lists, search.queries.count, keep))) {
    const double passes = lists.vectors_on_host ? std::ceil(queries / 4) : 1;
    return kSearchStartSeconds +
           rows * std::max(passes * vector_seconds, queries * direct_pair_seconds(dimension));
  }
  // Each piece lets kPieceGrowth - 1 rows pass for each hit, and those are scored exactly.
  const double pieces = std::log(rows / keep) / std::log(kPieceGrowth);
  const double passed = keep * (kPieceGrowth - 1) * pieces;
  return kPrunedStartSeconds + rows * (vector_seconds + 4 * dimension * kSecondsPerByte) +
         queries * (rows * exact_pair_seconds(dimension) +
                    passed * (kSecondsPerCandidate + vector_seconds / 3));
}

}  // namespace gpuann::cuda
