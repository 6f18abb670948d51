#include "cuda/search/searchers.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "cuda/filter/matches.hpp"
#include "cuda/flat/direct_scan.hpp"
#include "cuda/flat/pruned_search.hpp"
#include "cuda/ivf/nearest_lists.hpp"
#include "cuda/pages/gather.hpp"
#include "cuda/search/conclusion.hpp"
#include "cuda/search/grouped_search.hpp"
#include "cuda/topk/topk.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

uint32_t keep_of(const Search& search) {
  return static_cast<uint32_t>(search.probes != 0 ? search.depth() : search.results.k);
}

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
      : FlatSearcher(arena, plan,
                     exact_size(plan.gpu, plan.lists, plan.queries, keep_of(plan.search))) {}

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
        dense_(arena,
               {.queries = plan.queries,
                .rows = round_up(size.rows, int64_t{kPageRows}),
                .keep = keep_of(plan.search),
                .group = tuning::groups_by_page(size.rows, keep_of(plan.search)) ? kPageRows + 0U
                                                                                 : kDirectGroup,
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

}  // namespace

// With no list to probe there are no rows, which the flat search finds as well as any.
std::unique_ptr<Searcher> make_searcher(Arena& arena, const SearchPlan& plan) {
  if (plan.search.probes == 0 && plan.search.where)
    return std::make_unique<GroupedSearcher>(arena, plan);
  if (plan.search.probes != 0 && plan.lists.statistics.probed_lists > 0)
    return std::make_unique<IvfSearcher>(arena, plan);
  return std::make_unique<FlatSearcher>(arena, plan);
}

Allocation allocate_positions(Gpu& gpu, const SearchedLists& lists, const Search& search) {
  if (search.probes != 0 || search.where || !gathers(gpu, lists) || positions_fit(gpu, lists))
    return {};
  return {gpu.heap(), position_bytes(lists)};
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
    const double read = Conclusion::stops_early(search, lists) && model.host.codec->has_row_scales()
                            ? kShareInDoubt * search.rerank / keep
                            : search.rerank != 0;
    const double candidate = kSecondsPerCandidate + read * vector_seconds;
    SearchedLists seen = lists;
    if (search.rows_per_probe != 0)
      seen.statistics.squared_rows = search.rows_per_probe * lists.statistics.rows;
    return kSearchStartSeconds + keep * kSecondsPerKept +
           probes * probe_latency(model.host.ivf->dimension) +
           queries * (coarse + probes * kSecondsPerCandidate + keep * candidate) +
           filter_slowdown(lists.allowed_share, search.mask != nullptr && search.mask->is_even) *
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
