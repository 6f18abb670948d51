// No number of probes suits every query: one that is unlike the rows needs ten or a hundred times
// as many as one that is like them. So a search goes in rounds. Each is a plain search, which also
// gives its Evidence (src/backend/evidence.hpp). A query whose evidence is good keeps that answer,
// and the others are searched again at a greater effort. The last resort is exhaustive: an exact
// scan, or the codes of every list, whichever the store expects to be faster.
//
// On data with no structure every query ends there, and the rounds before are wasted. So they are
// paid from a budget, a little over the time of an exact search of the whole batch. A round runs
// only if what is then left still pays for an exhaustive search of every query that is not settled.
// Each query that settles frees its share, so the budget binds only where rounds seldom succeed.
#include "src/dispatch/rounds.hpp"

#include <algorithm>
#include <cmath>
#include <compare>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

namespace gpuann {
namespace {

constexpr double kBudgetOverExact = 1.13;

// The first round's probes, over the square root of the lists.
constexpr double kFirstProbes = 2.5;

// The worst evidence that settles a query at the default recall.
constexpr double kMostLateness = 0.05;
constexpr double kMostLateHits = 0.045;

// In their place where rows lie in two lists, so that a neighbour is seldom met late.
constexpr double kFirstProbesOfTwo = 1.2;
constexpr double kMostLatenessOfTwo = 0.06;

constexpr int32_t kLeastFirstProbes = 8;
constexpr int64_t kLeastCandidates = 40;
constexpr int32_t kLeastWitnesses = 16;
constexpr double kProbeGrowth = 4;
constexpr int64_t kDepthGrowth = 4;

// Evidence so many times too late is not mended by one growth of the probes, so it gets two.
constexpr double kFarTooLate = 3;

// Each round has a cost of its own. So queries that need only depth get more probes too, with the
// others, unless they are at least one for so many of those.
constexpr size_t kFewestDeepening = 4;

// A round that may have to be followed by another is worth at most this share of the last resort.
constexpr double kMostShareOfExhaustive = 0.7;

// The codes of every list may need a second round for their depth, which an exact scan never does.
constexpr double kRiskOfDepth = 1.5;

// Where the budget pays for only some of a round's queries, fewer than one in so many are not
// tried.
constexpr int64_t kSmallestTrial = 16;

// Rows with no clusters seldom repay such a trial, so it gets only this share of what is spare.
constexpr double kShareForUnclustered = 0.4;

// A merged batch gives back the queries that its first round leaves, if they are at most one in so
// many.
constexpr int64_t kMostDeferred = 3;

// The last few queries of a large batch would add whole rounds, each with its fixed cost. Past the
// first round they keep their answers, while that risks at most this share of the misses allowed.
constexpr double kShareForStragglers = 0.2;

// A few queries of a large batch lie in the blind spots by chance. If they are fewer than one in so
// many, and their exact scan would take longer than all the others did, they only go on as others
// do.
constexpr int64_t kRarestHidden = 2000;

// A first round that is expected to settle most queries is not held to the budget, if it costs no
// more than this share of it. Otherwise a search with a quick exact scan could never try one.
constexpr double kMostShareOnTrust = 0.35;

constexpr double kNever = std::numeric_limits<double>::infinity();

// In the order in which they are run, so that a query that goes on joins those already waiting.
struct Effort {
  int32_t probes;
  int64_t depth;

  // NOLINTNEXTLINE(modernize-use-nullptr): a false alarm
  auto operator<=>(const Effort&) const = default;
};

constexpr Effort kExact{INT32_MAX, 0};

using Numbers = std::vector<uint32_t>;  // of queries, ascending

class Rounds {
 public:
  Rounds(const Store& store, const Search& search, Call& call)
      : store_(store),
        search_(search),
        call_(call),
        lists_(std::max(store.probed_lists(search.mask), 1)),
        tolerance_((1 - search.aim.recall) / (1 - kDefaultRecall)),
        most_lateness_((search.aim.spills ? kMostLatenessOfTwo : kMostLateness) *
                       std::pow(tolerance_, 0.75)),
        rows_per_probe_(search.rows_per_probe),
        unsettled_(search.queries.count),
        stragglers_(static_cast<int64_t>(kShareForStragglers * (1 - search.aim.recall) *
                                         static_cast<double>(unsettled_))),
        budget_(search.aim.recall < 1 ? kBudgetOverExact * seconds(kExact, unsettled_) : 0) {}

  void run() {
    Numbers all(unsettled_);
    std::iota(all.begin(), all.end(), 0);
    if (search_.numbers != nullptr) std::copy_n(search_.numbers, all.size(), all.begin());
    if (search_.aim.finds_probes) {
      first_ = first_effort();
      if (is_trusted(first_)) {
        run_round(first_, all);
      } else {
        plan_round(first_, std::move(all));
      }
    } else {
      first_ = {std::min(search_.probes, lists_), search_.rerank};
      run_round(first_, all);
    }
    if (search_.deferred != nullptr && unsettled_ * kMostDeferred <= search_.queries.count)
      return defer();
    while (!waiting_.empty()) {
      call_.checkpoint();
      auto round = waiting_.extract(waiting_.begin());
      plan_round(round.key(), std::move(round.mapped()));
    }
  }

  Search first_round() const { return search_at(first_effort(), unsettled_); }

 private:
  void defer() const {
    for (const auto& [effort, numbers] : waiting_) {
      for (const uint32_t number : numbers) search_.deferred[number] = true;
    }
  }

  Effort first_effort() const {
    const int64_t k = search_.results.k;
    const double probes = (search_.aim.spills ? kFirstProbesOfTwo : kFirstProbes) *
                          std::sqrt(lists_) * std::min(std::pow(tolerance_, -0.75), 1.0);
    const int64_t least_depth = search_.aim.finds_depth ? k : std::max(k, kLeastCandidates);
    return bounded(std::max<double>(probes, kLeastFirstProbes),
                   std::max(search_.rerank, least_depth));
  }

  bool is_trusted(Effort effort) const {
    // An uneven mask may spoil the round, so it is tried on a part of the batch, if there is enough
    // for one.
    const bool is_doubtful =
        search_.mask != nullptr && !search_.mask->is_even && unsettled_ >= kSmallestTrial;
    return search_.aim.clustered && !is_doubtful && effort.probes < lists_ &&
           seconds(effort, unsettled_) <= kMostShareOnTrust * budget_;
  }

  // Past half of the lists, the rest cost less than a further round would.
  Effort bounded(double probes, int64_t depth) const {
    return {2 * probes > lists_ ? lists_ : static_cast<int32_t>(std::lround(probes)),
            std::min(depth, kMaxK)};
  }

  bool needs_probes(Effort effort, const Evidence& evidence) const {
    if (effort.probes >= lists_) return false;
    if (evidence.witnesses == 0) return search_.aim.finds_probes || search_.aim.fills;
    return search_.aim.finds_probes && evidence.lateness > most_lateness_;
  }

  // Without re-ranking, depth serves only to find witnesses, which judge the probes.
  bool needs_depth(Effort effort, const Evidence& evidence) const {
    if (evidence.witnesses == 0 || effort.depth == kMaxK) return false;
    const bool few = evidence.witnesses < kLeastWitnesses;
    if (!search_.aim.finds_depth) return few && search_.aim.finds_probes && effort.probes < lists_;
    return few || evidence.hidden != 0 || !(evidence.late_hits <= kMostLateHits * tolerance_);
  }

  bool are_hidden_by_chance(std::span<const Evidence> evidence) const {
    const int64_t all = search_.queries.count;
    const int64_t hidden =
        std::ranges::count_if(evidence, [](const Evidence& each) { return each.hidden != 0; });
    return hidden != 0 && hidden * kRarestHidden <= all && hidden <= stragglers_ &&
           seconds(kExact, hidden) > seconds(first_, all);
  }

  // Sends on the queries whose evidence is not good.
  void judge(Effort effort, const Numbers& numbers, std::span<const Evidence> evidence) {
    Numbers wider;
    Numbers deeper;
    Numbers hidden;
    size_t shallow = 0;
    size_t far_too_late = 0;
    const bool scans_hidden = search_.aim.finds_probes && !are_hidden_by_chance(evidence);
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (evidence[i].hidden != 0 && scans_hidden) {
        hidden.push_back(numbers[i]);
        continue;
      }
      const bool deepens = needs_depth(effort, evidence[i]);
      shallow += deepens ? 1 : 0;
      if (needs_probes(effort, evidence[i])) {
        wider.push_back(numbers[i]);
        far_too_late += evidence[i].lateness > kFarTooLate * most_lateness_ ? 1 : 0;
      } else if (deepens) {
        deeper.push_back(numbers[i]);
      }
    }
    unsettled_ += std::ssize(hidden);
    wait_for(kExact, hidden);
    const bool ran_out = std::ranges::find(evidence, 0, &Evidence::witnesses) != evidence.end();
    const int64_t going_on = std::ssize(wider) + std::ssize(deeper);
    if (effort != first_ && !ran_out && going_on <= stragglers_) {
      stragglers_ -= going_on;
      return;
    }
    unsettled_ += going_on;

    const bool mostly_shallow = 2 * shallow > wider.size() + deeper.size();
    const int64_t growth = mostly_shallow ? kDepthGrowth : search_.aim.finds_depth ? 2 : 1;
    const double widening = kProbeGrowth * (2 * far_too_late > wider.size() ? kProbeGrowth : 1);
    const Effort next = bounded(effort.probes * widening, effort.depth * growth);
    const bool apart = deeper.size() * kFewestDeepening >= wider.size();
    wait_for(apart ? Effort{effort.probes, std::min(effort.depth * kDepthGrowth, kMaxK)} : next,
             deeper);
    wait_for(next, wider);
  }

  void wait_for(Effort effort, std::span<const uint32_t> numbers) {
    if (numbers.empty()) return;
    Numbers& waiting = waiting_[effort];
    const auto added = waiting.insert(waiting.end(), numbers.begin(), numbers.end());
    std::ranges::inplace_merge(waiting, added);
  }

  Search search_at(Effort effort, int64_t count) const {
    Search round = search_;
    round.queries.count = count;
    round.probes = effort == kExact ? 0 : effort.probes;
    round.rerank = search_.rerank != 0 ? effort.depth : 0;
    round.candidates = std::max(effort.depth, kLeastCandidates);
    round.rows_per_probe = effort.probes < lists_ ? rows_per_probe_ : 0;
    return round;
  }

  // Only a search that re-ranks has the distances of an exact one.
  double seconds(Effort effort, int64_t count) const {
    if (effort == kExact && search_.rerank == 0) return kNever;
    return count != 0 ? store_.seconds(search_at(effort, count)) : 0;
  }

  // The last resort of `count` queries that would otherwise take `effort`, and what it would add to
  // the time of those that wait for an exact scan already.
  std::pair<Effort, double> exhaustive(Effort effort, int64_t count) const {
    const auto others = waiting_.find(kExact);
    const int64_t before = others != waiting_.end() ? std::ssize(others->second) : 0;
    const double exact =
        seconds(kExact, before + count) - (before != 0 ? seconds(kExact, before) : 0);
    const Effort by_codes{lists_, effort.depth};
    const double coded = seconds(by_codes, count);
    const bool must_be_exact = search_.aim.recall == 1 && search_.rerank != 0;
    const double risk = exact <= budget_ ? kRiskOfDepth : 1;
    if (must_be_exact || exact < risk * coded) return {kExact, exact};
    return {by_codes, coded};
  }

  // How many of `count` queries the budget lets try this effort.
  int64_t affordable(Effort effort, int64_t count) const {
    if (effort.probes >= lists_) return 0;
    const double reserve =
        std::min(seconds(kExact, unsettled_), seconds({lists_, effort.depth}, unsettled_));
    double spare = budget_ - reserve;
    if (!search_.aim.clustered && seconds(effort, count) > spare) spare *= kShareForUnclustered;
    int64_t trial = count;
    while (trial * kSmallestTrial >= count && seconds(effort, trial) > spare) trial = trial * 7 / 8;
    if (trial * kSmallestTrial < count) return 0;
    const double share = static_cast<double>(trial) / static_cast<double>(count);
    const double spared = share * exhaustive(effort, count).second;
    return seconds(effort, trial) <= kMostShareOfExhaustive * spared ? trial : 0;
  }

  void plan_round(Effort effort, Numbers numbers) {
    if (!search_.aim.finds_probes && effort.probes < lists_) return run_round(effort, numbers);
    if (const int64_t tried = affordable(effort, std::ssize(numbers)); tried != 0) {
      wait_for(effort, std::span(numbers).subspan(tried));
      numbers.resize(tried);
    } else if (effort != kExact) {
      const Effort last = exhaustive(effort, std::ssize(numbers)).first;
      if (last != effort) return wait_for(last, numbers);
    }
    run_round(effort, numbers);
  }

  void run_round(Effort effort, const Numbers& numbers) {
    const int64_t count = std::ssize(numbers);
    Search round = search_at(effort, count).picking(numbers);
    std::vector<Evidence> evidence(effort != kExact ? count : 0);
    round.evidence = effort != kExact ? evidence.data() : nullptr;
    store_.search(round, call_);

    if (effort.probes < lists_) {
      double rows = 0;
      for (const Evidence& each : evidence) rows += each.rows;
      rows_per_probe_ = rows / static_cast<double>(count * effort.probes);
    }
    budget_ -= seconds(effort, count);
    unsettled_ -= count;
    if (effort != kExact) judge(effort, numbers, evidence);
  }

  const Store& store_;
  const Search& search_;
  Call& call_;
  int32_t lists_;     // that may be probed
  double tolerance_;  // the misses that are allowed, over those at the default recall
  double most_lateness_;
  double rows_per_probe_;  // as the last round found them
  int64_t unsettled_;
  int64_t stragglers_;  // that may yet be left as they are
  Effort first_{};
  double budget_;  // in seconds
  std::map<Effort, Numbers> waiting_;
};

}  // namespace

Search first_round(const Store& store, const Search& search) {
  Call call;
  return Rounds(store, search, call).first_round();
}

void search_in_rounds(const Store& store, const Search& search, Call& call) {
  // Queries are numbered in 32 bits, and their evidence is held on the host.
  constexpr int64_t kMostQueries = 1 << 20;
  for_each_piece(search.queries.count, kMostQueries, [&](Piece piece) {
    const Search part = search.slice(piece);
    Rounds(store, part, call).run();
  });
}

}  // namespace gpuann
