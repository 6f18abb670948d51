#include "src/ivf/kmeans.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <span>
#include <tuple>
#include <utility>

namespace gpuann {
namespace {

// How far the halves of a split cluster move from its centre, as a share of its rms radius: too
// little to lose points to other clusters, and enough to survive rounding.
constexpr double kSplitDistance = 1.0 / 32;

// Growing starts from one seed for this many centres, and multiplies them by kGrowth at each step.
constexpr int32_t kCentresPerSeed = 8;
constexpr double kGrowth = 1.4;

// While centres still move far, so many points for each guide them as well as more would.
constexpr int64_t kRoughPointsPerCentre = 64;

// A cluster is starved if the mean one is this many times as large. Its centre is moved if that
// adds at most this share of the error of the cluster that it splits. With lengths that vary by
// 30%, this halves the longest list and the rows that a search scans; on even data it changes
// nothing.
constexpr int64_t kStarvedRatio = 8;
constexpr double kMostLossOfSplitError = 0.25;

// The components of a centre, without its padding.
std::span<float> centre_of(Centres& centres, int32_t m, int32_t centre) {
  const Subspaces& shape = centres.shape;
  const size_t number = static_cast<size_t>(m) * centres.count + centre;
  return std::span(centres.values)
      .subspan(number * shape.width(), shape.start(m + 1) - shape.start(m));
}

Centres blank_centres(const Subspaces& shape, int32_t count) {
  const size_t total = static_cast<size_t>(shape.subquantizers) * count;
  return {shape, count, std::vector<float>(total * shape.width()), std::vector<int64_t>(total),
          std::vector<double>(total)};
}

Centres seed_centres(Sample& sample, const Subspaces& shape, int32_t count, Call& call) {
  Centres centres = blank_centres(shape, count);
  if (shape.subquantizers == 1) {
    sample.read(centres.values, call);
    return centres;
  }
  std::vector<float> points(static_cast<size_t>(count) * shape.dimension);
  sample.read(points, call);
  for (int32_t m = 0; m < shape.subquantizers; ++m) {
    for (int32_t c = 0; c < count; ++c) {
      const std::span<float> centre = centre_of(centres, m, c);
      const float* point = &points[static_cast<size_t>(c) * shape.dimension];
      std::copy_n(point + shape.start(m), centre.size(), centre.begin());
    }
  }
  return centres;
}

// Moves two centres apart from where `parent` is, in a random direction.
void split(std::span<float> parent, std::span<float> child, double radius, Random& random) {
  // signed_unit() has a mean square of one third.
  const auto step = static_cast<float>(kSplitDistance * radius * std::sqrt(3.0 / parent.size()));
  for (size_t i = 0; i < parent.size(); ++i) {
    const float offset = step * random.signed_unit();
    child[i] = parent[i] + offset;
    parent[i] -= offset;
  }
}

double squared_distance(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow(double{a[i]} - b[i], 2);
  return sum;
}

// Gives each centre of sub-vector `m` that has at most `few` points half of the cluster whose error
// is then the largest. Returns how many it moved.
int32_t reseed_centres(Centres& centres, int32_t m, int64_t few, Random& random) {
  const size_t first = static_cast<size_t>(m) * centres.count;
  const auto sizes = std::span(centres.sizes).subspan(first, centres.count);
  const auto errors = std::span(centres.errors).subspan(first, centres.count);
  if (std::ranges::min(sizes) > few) return 0;

  std::priority_queue<std::pair<double, int32_t>> by_error;
  const auto offer = [&](int32_t c) {
    if (sizes[c] > 2 * few + 1 && errors[c] > 0) by_error.emplace(errors[c], c);
  };
  for (int32_t c = 0; c < centres.count; ++c) offer(c);

  int32_t moved = 0;
  for (int32_t child = 0; child < centres.count && !by_error.empty(); ++child) {
    if (sizes[child] > few) continue;
    const int32_t parent = by_error.top().second;
    const std::span<float> from = centre_of(centres, m, parent);
    const std::span<float> to = centre_of(centres, m, child);

    // Its points could go to the parent for this much. A true outlier keeps its own centre.
    const double loss = sizes[child] != 0 ? sizes[child] * squared_distance(from, to) : 0;
    if (loss > kMostLossOfSplitError * errors[parent]) continue;
    by_error.pop();
    split(from, to, std::sqrt(errors[parent] / static_cast<double>(sizes[parent])), random);

    sizes[child] = sizes[parent] / 2;
    sizes[parent] -= sizes[child];
    errors[child] = errors[parent] /= 2;
    offer(parent);
    offer(child);
    ++moved;
  }
  return moved;
}

bool reseed_centres(Centres& centres, int64_t few, Random& random) {
  int64_t moved = 0;
  for (int32_t m = 0; m < centres.shape.subquantizers; ++m) {
    moved += reseed_centres(centres, m, few, random);
  }
  return moved > 0;
}

// Adds empty centres, up to `count`.
Centres grown(const Centres& centres, int32_t count) {
  Centres larger = blank_centres(centres.shape, count);
  const ptrdiff_t width = centres.shape.width();
  for (ptrdiff_t m = 0; m < centres.shape.subquantizers; ++m) {
    const ptrdiff_t from = m * centres.count;
    std::copy_n(&centres.values[from * width], centres.count * width,
                &larger.values[m * count * width]);
    std::copy_n(&centres.sizes[from], centres.count, &larger.sizes[m * count]);
    std::copy_n(&centres.errors[from], centres.count, &larger.errors[m * count]);
  }
  return larger;
}

// Stretches all the centres of each sub-vector by one factor. The points' squared lengths sum to
// those of their centres (kept) plus the errors (lost), so to restore them the factor would be (1 +
// lost / kept)^(1/2). That exponent gained most on embeddings, but lost on very short SIFT codes.
void offset_shrinkage(Centres& centres) {
  constexpr double kExponent = 1.0 / 3;
  constexpr double kMostStretch = 1.25;
  for (int32_t m = 0; m < centres.shape.subquantizers; ++m) {
    double lost = 0;
    double kept = 0;
    for (int32_t c = 0; c < centres.count; ++c) {
      const size_t number = static_cast<size_t>(m) * centres.count + c;
      lost += centres.errors[number];
      for (const double component : centre_of(centres, m, c))
        kept += component * component * centres.sizes[number];
    }
    if (kept == 0) continue;
    const double stretch = std::min(std::pow(1 + lost / kept, kExponent), kMostStretch);
    for (int32_t c = 0; c < centres.count; ++c) {
      for (float& component : centre_of(centres, m, c))
        component = static_cast<float>(component * stretch);
    }
  }
}

// Of one step, measured before the centres moved.
struct Fit {
  int64_t points = 0;
  double error = 0;

  static Fit of(const Centres& centres) {
    const auto sizes = std::span(centres.sizes).first(centres.count);
    return {std::accumulate(sizes.begin(), sizes.end(), int64_t{0}),
            std::accumulate(centres.errors.begin(), centres.errors.end(), 0.0)};
  }
};

// Leaves the second of the pair empty. Gives false if even that pair would cost too much.
bool merge_cheapest_pair(Centres& centres, const Call& call) {
  double least = kMostLossOfSplitError * std::ranges::max(centres.errors);
  int32_t kept = -1;
  int32_t freed = -1;
  for (int32_t a = 0; a < centres.count; ++a) {
    call.checkpoint();
    for (int32_t b = 0; b < a; ++b) {
      const double weight = static_cast<double>(centres.sizes[a]) * centres.sizes[b] /
                            std::max<double>(centres.sizes[a] + centres.sizes[b], 1);
      const double cost =
          weight * squared_distance(centre_of(centres, 0, a), centre_of(centres, 0, b));
      if (cost >= least) continue;
      least = cost;
      std::tie(kept, freed) =
          centres.sizes[a] >= centres.sizes[b] ? std::pair(a, b) : std::pair(b, a);
    }
  }
  if (kept < 0) return false;
  centres.sizes[kept] += std::exchange(centres.sizes[freed], 0);
  centres.errors[freed] = 0;
  return true;
}

}  // namespace

void relocate_centres(Sample& sample, Centres& centres, Random& random, Call& call) {
  constexpr int32_t kMostCentres = 256;  // since every pair is compared, on the host
  constexpr int32_t kTrialSteps = 3;
  constexpr double kLeastTrialGain = 0.005;
  if (centres.count > kMostCentres) return;
  while (true) {
    Centres trial = centres;
    if (!merge_cheapest_pair(trial, call) || !reseed_centres(trial, 0, random)) return;
    for (int32_t step = 0; step < kTrialSteps; ++step) {
      call.checkpoint();
      sample.improve(trial, call);
    }
    const double before = Fit::of(centres).error;
    const double after = Fit::of(trial).error;
    if (after < before) centres = std::move(trial);
    if (!(after < before * (1 - kLeastTrialGain))) return;
  }
}

Centres run_kmeans(Sample& sample, const KmeansParams& params, Random& random, Call& call) {
  const int32_t seeds =
      params.grows ? std::max(params.centres / kCentresPerSeed, 1) : params.centres;
  Centres centres = seed_centres(sample, params.shape, seeds, call);
  Fit last;
  const int32_t first_fine = params.iterations - params.fine_steps;
  for (int32_t step = 0; step < params.iterations || centres.count < params.centres; ++step) {
    call.report(params.task, step, params.iterations);
    if (step > 0 && centres.count < params.centres) {
      centres = grown(centres,
                      std::min(static_cast<int32_t>(centres.count * kGrowth) + 1, params.centres));
    }
    const bool fine = step >= first_fine;
    const int64_t few = params.balances && !fine ? last.points / centres.count / kStarvedRatio : 0;
    const bool refilled = step > 0 && reseed_centres(centres, few, random);
    centres.most_points = fine ? INT64_MAX : kRoughPointsPerCentre * centres.count;
    sample.improve(centres, call);

    // A split pays only in the next step.
    const Fit fit = Fit::of(centres);
    const bool settled = !refilled && centres.count == params.centres &&
                         fit.points == last.points &&
                         fit.error >= last.error * (1 - params.least_gain);
    if (settled && fine) break;
    if (settled) step = first_fine - 1;
    last = fit;
  }
  if (params.stretches) offset_shrinkage(centres);
  call.report(params.task, params.iterations, params.iterations);
  return centres;
}

}  // namespace gpuann
