#include "cpu/search/ivf_search.hpp"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "cpu/codec/codec.hpp"
#include "cpu/engine/query_batch.hpp"
#include "cpu/flat/flat_search.hpp"
#include "cpu/ivf/coarse_quantizer.hpp"
#include "cpu/search/evidence.hpp"
#include "src/base/id_table.hpp"

namespace gpuann::cpu {
namespace {

// Leaves the best k rows, in no order, each by its better copy. Those all lie among the best 2 k
// copies.
void keep_distinct(std::vector<Hit>& hits, int64_t k) {
  IdTable<uint32_t> positions;
  positions.make_room(hits.size());
  uint32_t kept = 0;
  for (const Hit hit : hits) {
    if (positions.insert(hit.id, kept)) {
      hits[kept++] = hit;
      continue;
    }
    Hit& other = hits[*positions.find(hit.id)];
    if (std::pair(hit.score, hit.place.list) < std::pair(other.score, other.place.list))
      other = hit;
  }
  if (kept > k) std::nth_element(hits.begin(), hits.begin() + k, hits.begin() + kept);
  hits.resize(std::min<int64_t>(kept, k));
}

class IvfSearcher final : public Searcher {
 public:
  IvfSearcher(const Model& model, const PagedLists& lists, const Kernels& kernels,
              const Resources& resources)
      : resources_(resources),
        copies_(model.copies()),
        blind_spots_(model),
        centroids_(kernels, lists, *model.ivf),
        codes_(kind_of(*model.codec).source(model, lists, kernels, resources)),
        vectors_(kernels, lists, model),
        exact_(make_flat_searcher(model, lists, kernels, resources)) {}

  void compute_terms(const EncodedRows& rows, std::span<RowTerms> terms) const override {
    codes_->compute_terms(resources_, rows, terms);
  }

  uint64_t scratch_per_query(const Search& search, const RowFilter& filter) const override {
    const int64_t probes = probes_of(search, filter);
    return TopK::bytes(std::max(probes, depth_of(search))) + 2 * sizeof(uint32_t) * probes +
           codes_->scratch_per_query(probes);
  }

  double cycles(const Search& search, const RowFilter& filter) const override {
    constexpr double kCyclesToKeep = 400;  // a candidate, or a probe, among the best
    if (search.probes == 0) return exact_->cycles(search, filter);
    const auto queries = static_cast<double>(search.queries.count);
    const auto probes = static_cast<double>(probes_of(search, filter));
    const double candidate =
        kCyclesToKeep + (search.rerank > 0 ? 1.5 * vectors_.dimension() / copies_ : 0);
    return centroids_.probing_cycles(queries) +
           codes_->scan_cycles(queries, probes,
                               search.rows_per_probe != 0 ? search.rows_per_probe
                                                          : vectors_.lists().typical_rows()) +
           queries * (probes * kCyclesToKeep + depth_of(search) * candidate);
  }

  void search(const QueryBatch& batch) const override {
    const RowFilter& filter = batch.filter();
    const Search& search = batch.search();
    if (search.probes == 0) return exact_->search(batch);
    const Probes probes =
        centroids_.probe(resources_, filter, batch.coded(), probes_of(search, filter));
    // Evidence needs the codes' true order, and hits made distinct need their ids.
    const bool scored = search.rerank == 0 || search.evidence != nullptr || copies_ == 2;
    codes_->find_best(
        {resources_, filter, batch.coded(), probes, depth_of(search), search.scan, scored},
        [&](int64_t i, auto& hits) { answer(batch, i, probes.of(i), hits); });
  }

  uint64_t bytes() const override { return centroids_.bytes() + codes_->bytes(); }

 private:
  static int64_t probes_of(const Search& search, const RowFilter& filter) {
    return std::min(search.probes, filter.probed().count());
  }

  // The copies that the scan keeps.
  int64_t depth_of(const Search& search) const {
    return std::min(search.depth() * copies_, vectors_.lists().rows());
  }

  void answer(const QueryBatch& batch, int64_t i, std::span<const uint32_t> probes,
              std::vector<Hit>& hits) const {
    const Search& search = batch.search();
    Evidence* const evidence = batch.evidence(i);
    if (copies_ == 2) keep_distinct(hits, search.depth());
    const int64_t reranked = Search::reranked(std::ssize(hits), search.depth(), search.rerank);
    batch.count_scan(probes, vectors_.lists(), reranked != 0 ? reranked : std::ssize(hits));
    if (evidence != nullptr) std::sort(hits.begin(), hits.end());
    if (reranked != 0) Rescorer(vectors_).score(batch.stored()[i], std::span(hits).first(reranked));
    if (evidence != nullptr)
      *evidence = gather_evidence(vectors_.lists(), blind_spots_, search,
                                  {batch.coded()[i], batch.coded()[i + 1]}, probes, hits);
    if (reranked != 0) hits.resize(reranked);
    keep_best(hits, search.results.k);
    batch.answer(i, hits);
    if (search.exact_distances != nullptr) {
      Rescorer(vectors_).score(batch.stored()[i], hits);
      batch.answer_exact(i, hits);
    }
  }

  Resources resources_;
  int32_t copies_;
  BlindSpots blind_spots_;
  CentroidSource centroids_;
  std::unique_ptr<CodeSource> codes_;
  VectorSource vectors_;
  std::unique_ptr<Searcher> exact_;
};

}  // namespace

std::unique_ptr<Searcher> make_ivf_searcher(const Model& model, const PagedLists& lists,
                                            const Kernels& kernels, const Resources& resources) {
  return std::make_unique<IvfSearcher>(model, lists, kernels, resources);
}

}  // namespace gpuann::cpu
