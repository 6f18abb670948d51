// Exact search of the stored vectors in list 0.
#include <algorithm>

#include "cuda/best/dense_search.cuh"
#include "cuda/search/direct_scan.hpp"
#include "cuda/search/finder.hpp"
#include "cuda/search/tuning.hpp"

namespace gpuann::cuda {
namespace {

class FlatFinder final : public Finder {
 public:
  FlatFinder(Arena& arena, const Finding& finding)
      : pages_(finding.lists.view()),
        list_(finding.lists.head(0)),
        product_(finding.product()),
        dense_(arena,
               {.queries = finding.queries,
                .rows = round_up(int64_t{list_.rows}, kPageRows),
                .keep = finding.keep,
                .group = kDirectGroup,
                .budget = std::min(finding.gpu.scratch_cap() / 4, tuning::kScanScoreBytes)}) {}

  void find(Workspace& workspace, const RowPreparer::Prepared& queries, int count,
            const Destination& destination) const override {
    retry(workspace, queries, QuerySet{count}, destination);
  }

  void retry(Workspace& workspace, const RowPreparer::Prepared& prepared, const QuerySet& all,
             const Destination& destination) const override {
    const Queries queries{prepared.stored, pages_.layout.vector_dimension, product_};
    const auto scan = [&](const QuerySet& set, const DenseKeys& keys, uint32_t first_row) {
      return scan_vectors(workspace, queries, set, pages_, list_, first_row, keys);
    };
    dense_.run(workspace, all, scan, RowJudge{pages_}, destination);
  }

 private:
  Pages pages_;
  ListHead list_;
  bool product_;
  DenseSearch dense_;
};

}  // namespace

std::unique_ptr<Finder> make_flat_finder(Arena& arena, const Finding& finding) {
  return std::make_unique<FlatFinder>(arena, finding);
}

}  // namespace gpuann::cuda
