// The two lists of each row, where the model spills; Ivf::spills has the rule. The candidates are
// found as a query's probes are, and then compared in double.
#include <algorithm>
#include <array>
#include <vector>

#include "cpu/flat/flat_search.hpp"
#include "cpu/ivf/coarse_quantizer.hpp"

namespace gpuann::cpu {
namespace {

// Every centroid, by L2.
class AllCentroids final : public CentroidSource {
 public:
  AllCentroids(const Kernels& kernels, const PagedLists& lists, const Ivf& ivf)
      : CentroidSource(kernels, lists, {ivf.centroids.data(), ivf.dimension, ivf.lists}) {}

  uint32_t eligible(Place first, const RowFilter& /*filter*/) const override {
    return (uint64_t{1} << std::min<uint32_t>(size(0) - first.slot, kMaskRows)) - 1;
  }
};

class SpillAssigner final : public Assigner {
 public:
  SpillAssigner(const Ivf& ivf, const PagedLists& lists, const Kernels& kernels,
                const Resources& resources)
      : resources_(resources),
        centroids_(kernels, lists, ivf),
        candidates_(std::min(Ivf::kSpillCandidates, ivf.lists)) {}

  void assign(Points points, uint32_t* lists, const Call& call) const override {
    const RowFilter filter(centroids_.lists(), nullptr, call);
    for_each_piece(points.count, resources_.fit(TopK::bytes(candidates_), 4), [&](Piece piece) {
      const Points part = points.slice(piece);
      std::vector<TopK> tops = scan_all(resources_, centroids_, filter, part, candidates_);
      for_each_best(resources_, centroids_, filter, tops, candidates_,
                    [&](int64_t i, std::vector<Hit>& nearest, Rescorer& rescorer) {
                      rescorer.rank(part[i], nearest, candidates_);
                      uint32_t* const pair = lists + 2 * (piece.start + i);
                      pair[0] = nearest.front().id;
                      pair[1] = second_of(part[i], nearest);
                    });
    });
  }

 private:
  // With c and c' the centroids, r'.r is |r|^2 + c.r - c'.r.
  uint32_t second_of(const float* point, std::span<const Hit> nearest) const {
    const Kernels& kernels = centroids_.kernels();
    const auto centroid = [&](const Hit& list) { return centroids_.read(list.place, 1, nullptr); };
    Uncleared<double> residual(centroids_.dimension());
    kernels.widen(point, centroid(nearest[0]).values, centroids_.dimension(), residual.data());
    const auto negated_product = [&](const Hit& list) {
      double value = 0;
      kernels.negated_products(residual.data(), centroid(list), &value);
      return value;
    };
    const double square = nearest[0].score;
    const double base = square - negated_product(nearest[0]);
    Hit best{kInfinity, nearest[1].id};
    for (const Hit& list : nearest.subspan(1)) {
      if (list.score > best.score) break;
      best =
          std::min(best, {spill_loss(square, list.score, base + negated_product(list)), list.id});
    }
    return best.id;
  }

  Resources resources_;
  AllCentroids centroids_;
  int64_t candidates_;
};

}  // namespace

std::unique_ptr<Assigner> make_spill_assigner(const Ivf& ivf, const PagedLists& lists,
                                              const Kernels& kernels, const Resources& resources) {
  return std::make_unique<SpillAssigner>(ivf, lists, kernels, resources);
}

}  // namespace gpuann::cpu
