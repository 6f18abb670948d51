#include "src/codec/scalar/forecast.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "src/base/linear_algebra.hpp"

namespace gpuann {
namespace {

constexpr int64_t kQueries = 256;
constexpr int64_t kNeighbours = 64;
constexpr int64_t kPairs = kQueries * kNeighbours;
static_assert(kQueries <= HeldOutRows::kFewest && kNeighbours < HeldOutRows::kFewest);

// The 2 / D of rows that fill six dimensions. Clusters and copies look like fewer than they have.
constexpr double kMostCrowdingPower = 1.0 / 3;

// Three uniform variables of variance 1/3 are near enough.
float standard_normal(Random& random) {
  float sum = 0;
  for (int i = 0; i < 3; ++i) sum += random.signed_unit();
  return sum;
}

// Of b, which a code is multiplied by, and the residual r, over some of their components.
struct PairSums {
  double br = 0;
  double bb = 0;
  double rr = 0;

  void add(std::span<const float> b, std::span<const float> r) {
    br += dot_product(b, r), bb += dot_product(b, b), rr += dot_product(r, r);
  }
};

}  // namespace

// The first kQueries of the rows are the queries.
class RecallForecast::Neighbourhoods {
 public:
  Neighbourhoods(const MatrixAlgebra& algebra, const HeldOutRows& rows)
      : rows_(rows), offsets_(rows.points.whole.rows()) {
    // Distances are taken from one of the rows, since all may lie far from the origin.
    const MatrixView points = rows.points.whole;
    OwnedMatrix moved(rows.inner_product ? 0 : points.rows(), points.columns);
    algebra.share(moved.view().rows(), kNeighbours, [&](Piece some) {
      for (int64_t i = some.start; i < some.end(); ++i) {
        const std::span row = rows_of(moved.values(), {i, 1}, points.columns);
        std::ranges::copy(points[i], row.begin());
        add_multiple(row, -1, points[0]);
        offsets_[i] = dot_product(row, row) / 2;
      }
    });
    const MatrixView centred = rows.inner_product ? points : moved.view();
    products_ = algebra.row_products(centred.slice({0, kQueries}), centred);
  }

  struct Neighbour {
    float score;
    int64_t row;
    float squared_distance;
  };

  // The best first.
  std::vector<Neighbour> of(int64_t query) const {
    std::vector<Neighbour> all;
    for (int64_t row = 0; row < std::ssize(offsets_); ++row) {
      if (row != query) all.push_back({offsets_[row] - products_.view()[query][row], row, 0});
    }
    std::ranges::nth_element(all, all.begin() + kNeighbours, {}, &Neighbour::score);
    all.resize(kNeighbours);
    for (Neighbour& each : all) {
      const std::vector<float> apart = difference(rows_.points.whole, query, each.row);
      each.squared_distance = dot_product(apart, apart);
      if (!rows_.inner_product) each.score = each.squared_distance / 2;
    }
    std::ranges::sort(all, {}, &Neighbour::score);
    return all;
  }

  // Writes errors[cut * kPairs], in units in which a score holds -b.r. A code's error is orthogonal
  // to its z, and so meets only the rest of b.
  void find_errors(int64_t query, int64_t row, std::span<const int32_t> cuts, float normal,
                   Errors* errors) const {
    PairSums whole;
    whole.add(multiplier(rows_.points.whole, rows_.residuals.whole, query, row),
              rows_.residuals.whole[row]);
    PairSums kept;
    std::vector<float> b;
    int32_t done = 0;
    for (const int32_t cut : cuts) {
      if (cut == std::ssize(rows_.points.whole[row])) {
        kept = whole;
      } else {
        const MatrixView residuals = rows_.residuals.along_axes.view();
        if (b.empty()) b = multiplier(rows_.points.along_axes.view(), residuals, query, row);
        kept.add(std::span(b).subspan(done, cut - done), residuals[row].subspan(done, cut - done));
        done = cut;
      }
      const double variance = std::max(kept.bb * kept.rr - kept.br * kept.br, 0.0) / cut;
      *errors = {static_cast<float>(whole.br - kept.br),
                 static_cast<float>(normal * std::sqrt(variance))};
      if (cut != cuts.back()) errors += kPairs;
    }
  }

 private:
  static std::vector<float> difference(MatrixView points, int64_t query, int64_t row) {
    std::vector<float> apart(points[query].begin(), points[query].end());
    add_multiple(apart, -1, points[row]);
    return apart;
  }

  // The query, which for a distance is taken from the origin of the row's list.
  std::vector<float> multiplier(MatrixView points, MatrixView residuals, int64_t query,
                                int64_t row) const {
    if (rows_.inner_product) return {points[query].begin(), points[query].end()};
    std::vector<float> b = difference(points, query, row);
    add_multiple(b, 1, residuals[row]);
    return b;
  }

  const HeldOutRows& rows_;
  std::vector<float> offsets_;  // [row]: what a score has beside its product
  OwnedMatrix products_;        // [query][row]
};

RecallForecast::RecallForecast(const MatrixAlgebra& algebra, const HeldOutRows& rows,
                               std::vector<int32_t> cuts, Random& random)
    : cuts_(std::move(cuts)), scores_(kPairs), errors_(cuts_.size() * kPairs) {
  constexpr int64_t kFarther = 4;  // times kHits: the rank whose distance is compared with theirs
  std::vector<float> normals(kPairs);
  std::ranges::generate(normals, [&] { return standard_normal(random); });
  std::vector<double> powers(kQueries);
  const Neighbourhoods neighbourhoods(algebra, rows);
  algebra.share(kQueries, 1, [&](Piece task) {
    const int64_t query = task.start;
    auto neighbours = neighbourhoods.of(query);
    for (int64_t i = 0, pair = query * kNeighbours; i < kNeighbours; ++i, ++pair) {
      scores_[pair] = neighbours[i].score;
      neighbourhoods.find_errors(query, neighbours[i].row, cuts_, normals[pair], &errors_[pair]);
    }
    std::ranges::sort(neighbours, {}, &Neighbourhoods::Neighbour::squared_distance);
    const double near = neighbours[kHits].squared_distance;
    const double far = neighbours[kFarther * kHits].squared_distance;
    powers[query] = near > 0 ? std::log(far / near) / std::log(kFarther) : 0;
  });
  std::ranges::nth_element(powers, powers.begin() + kQueries / 2);
  const double growth = std::max(1.0 * rows.index_rows / rows.points.whole.rows(), 1.0);
  crowding_ = std::pow(growth, std::min(powers[kQueries / 2], kMostCrowdingPower));
}

uint64_t RecallForecast::bytes(int64_t points, int32_t dimension) {
  constexpr int64_t kMostCuts = 16;
  return sizeof(float) * points * (3 * dimension + kQueries) +
         sizeof(Errors) * 2 * kPairs * kMostCuts;
}

// A neighbour that ties with the last hit is as good as that.
double RecallForecast::recall(const ScalarShape& shape, int32_t depth, double margin) const {
  const Errors* errors =
      &errors_[(std::ranges::find(cuts_, shape.components) - cuts_.begin()) * kPairs];
  const double rounding = rounding_error(shape.bits);
  int64_t found = 0;
  for_each_piece(kPairs, kNeighbours, [&](Piece pairs) {
    std::array<std::pair<double, float>, kNeighbours> estimates;
    for (int64_t i = pairs.start; i < pairs.end(); ++i) {
      const double error = margin * errors[i].dropped + rounding * errors[i].rounded;
      estimates[i - pairs.start] = {scores_[i] + crowding_ * error, scores_[i]};
    }
    std::ranges::nth_element(estimates, estimates.begin() + depth);
    const auto is_hit = [&](const auto& each) {
      return each.second <= scores_[pairs.start + kHits - 1];
    };
    found +=
        std::min<int64_t>(kHits, std::ranges::count_if(std::span(estimates).first(depth), is_hit));
  });
  return static_cast<double>(found) / (kQueries * kHits);
}

}  // namespace gpuann
