#include "cpu/search/ivf_search.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "cpu/codec/codec.hpp"
#include "cpu/engine/query_batch.hpp"
#include "cpu/flat/flat_search.hpp"
#include "cpu/ivf/coarse_quantizer.hpp"
#include "cpu/search/evidence.hpp"

namespace gpuann::cpu {
namespace {

class IvfSearcher final : public Searcher {
 public:
  IvfSearcher(const Model& model, const PagedLists& lists, const Kernels& kernels,
              const Resources& resources)
      : resources_(resources),
        centroids_(kernels, lists, *model.ivf),
        codes_(kind_of(*model.codec).source(model, lists, kernels)),
        vectors_(kernels, lists, model),
        exact_(make_flat_searcher(model, lists, kernels, resources)) {}

  void compute_terms(const EncodedRows& rows, std::span<RowTerms> terms) const override {
    codes_->compute_terms(resources_, rows, terms);
  }

  uint64_t scratch_per_query(const Search& search, const RowFilter& filter) const override {
    const int64_t probes = probes_of(search, filter);
    return TopK::bytes(std::max(probes, depth_of(search))) + 2 * sizeof(uint32_t) * probes;
  }

  double cycles(const Search& search, const RowFilter& filter) const override {
    constexpr double kCyclesToKeep = 400;  // a candidate, or a probe, among the best
    if (search.probes == 0) return exact_->cycles(search, filter);
    const auto queries = static_cast<double>(search.queries.count);
    const auto probes = static_cast<double>(probes_of(search, filter));
    const double candidate = kCyclesToKeep + (search.rerank > 0 ? 1.5 * vectors_.dimension() : 0);
    return scan_all_cycles(centroids_, queries, centroids_.size(0)) +
           codes_->scan_cycles(queries, probes,
                               search.rows_per_probe != 0 ? search.rows_per_probe
                                                          : vectors_.lists().typical_rows()) +
           queries * (probes * kCyclesToKeep + depth_of(search) * candidate);
  }

  void search(const QueryBatch& batch) const override {
    const RowFilter& filter = batch.filter();
    const Search& search = batch.search();
    if (search.probes == 0) return exact_->search(batch);
    const int64_t depth = depth_of(search);
    const Probes probes =
        centroids_.probe(resources_, filter, batch.coded(), probes_of(search, filter));
    std::vector<TopK> tops = open_top_ks(batch.coded(), depth);
    codes_->scan(resources_, filter, probes, search.scan, tops);
    for_each_best(resources_, *codes_, filter, tops, depth,
                  [&](int64_t i, auto& hits, Rescorer& by_code) {
                    answer(batch, i, probes.of(i), hits, by_code);
                  });
  }

  uint64_t bytes() const override { return centroids_.bytes() + codes_->bytes(); }

 private:
  static int64_t probes_of(const Search& search, const RowFilter& filter) {
    return std::min(search.probes, filter.probed().count());
  }

  int64_t depth_of(const Search& search) const {
    return std::min(search.depth(), vectors_.lists().rows());
  }

  void answer(const QueryBatch& batch, int64_t i, std::span<const uint32_t> probes,
              std::vector<Hit>& hits, Rescorer& by_code) const {
    const Search& search = batch.search();
    Evidence* const evidence = batch.evidence(i);
    batch.count_scan(probes, vectors_.lists(), std::ssize(hits));
    // Evidence needs the codes' true order, since the estimates left in `hits` vary with threads.
    if (search.rerank == 0 || evidence != nullptr) by_code.score(batch.coded()[i], hits);
    if (evidence != nullptr) std::sort(hits.begin(), hits.end());
    if (search.rerank > 0) Rescorer(vectors_).score(batch.stored()[i], hits);
    if (evidence != nullptr) *evidence = gather_evidence(vectors_.lists(), search, probes, hits);
    keep_best(hits, search.results.k);
    batch.answer(i, hits);
    if (search.exact_distances != nullptr) {
      Rescorer(vectors_).score(batch.stored()[i], hits);
      batch.answer_exact(i, hits);
    }
  }

  Resources resources_;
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
