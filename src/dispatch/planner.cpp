// The store counts the rows that pass each distinct predicate. By that, and by the number of
// queries that share it, a predicate goes one of three ways:
//
//   exact   Few rows pass. Just those are scanned, for all such predicates in one search.
//   masked  Many rows, and many queries. The predicate becomes a mask, and its queries are searched
//           as under a filter of ids, with scans that share each list among them.
//   tested  Many rows, and few queries. All such queries go through the rounds together, and the
//           scan tests each one's predicate.
//
// The store's cost model chooses. It is asked once for each bucket of predicates that are alike in
// both numbers, so that planning ten thousand takes little longer than counting them. The counts
// may be rough: every way gives k hits if k rows pass, and meets the recall.
#include "src/dispatch/planner.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <memory>
#include <vector>

#include "src/dispatch/predicate_set.hpp"
#include "src/dispatch/rounds.hpp"

namespace gpuann {
namespace {

// Evidence is good once the probed lists hold about so many passing rows for each candidate.
constexpr double kRowsPerCandidate = 16;

// What the rounds take, over the one that settles a typical query.
constexpr double kRoundsOverOne = 1.5;

// A query that is far from the rows that pass takes more rounds. Under a mask those skip the lists
// that have none, and test no row again. That is worth so much more, where nearly all are left out.
constexpr double kRiskOfTesting = 0.5;

enum class Way : uint8_t { exact, masked, tested };

// Some predicates, and their queries.
struct Load {
  double predicates = 0;
  double queries = 0;
  double pairs = 0;  // of a query and a row that passes its predicate

  void add(uint32_t rows, uint32_t its_queries) {
    predicates += 1, queries += its_queries, pairs += 1.0 * rows * its_queries;
  }
  void add(const Load& more) {
    predicates += more.predicates, queries += more.queries, pairs += more.pairs;
  }
  double rows_per_query() const { return pairs / queries; }
};

using Numbers = std::vector<uint32_t>;  // of queries, ascending

class Planner {
 public:
  Planner(const Store& store, int64_t rows, const Search& search, Call& call)
      : store_(store),
        rows_(static_cast<double>(std::max<int64_t>(rows, 1))),
        search_(search),
        call_(call),
        lists_(std::max(store.probed_lists(search.mask), 1)),
        matches_(store.match(*search.where.table, search.mask, call)),
        counts_(matches_->counts()),
        predicates_(search.where.predicates, search.queries.count),
        queries_(counts_.size()) {
    if (queries_.size() == 1) {
      queries_[0] = predicates_.size();
      return;
    }
    for (const uint32_t predicate : predicates_) ++queries_[predicate];
  }

  void run() {
    choose_ways();
    for (const Way way : {Way::exact, Way::tested}) {
      if (load_of(way).queries == static_cast<double>(predicates_.size())) {
        return run(search_by(way, load_of(way)));
      }
    }
    if (queries_.size() == 1) return run_masked(0, {});
    Numbers exact;
    Numbers tested;
    std::map<uint32_t, Numbers> masked;  // by predicate
    for (uint32_t query = 0; query < predicates_.size(); ++query) {
      const Way way = buckets_[bucket_of(predicates_[query])].way;
      (way == Way::exact    ? exact
       : way == Way::tested ? tested
                            : masked[predicates_[query]])
          .push_back(query);
    }
    if (!exact.empty()) run(search_by(Way::exact, load_of(Way::exact)), exact);
    if (!tested.empty()) run(search_by(Way::tested, load_of(Way::tested)), tested);
    for (const auto& [predicate, numbers] : masked) run_masked(predicate, numbers);
  }

 private:
  struct Bucket {
    Load load;
    Way way = Way::exact;
  };

  // Rows go by powers of two, and queries by powers of four.
  static constexpr size_t kRowSteps = 33;
  static constexpr size_t kQuerySteps = 8;

  size_t bucket_of(uint32_t predicate) const {
    const size_t queries =
        std::min<size_t>(std::bit_width(queries_[predicate]) / 2, kQuerySteps - 1);
    return std::bit_width(counts_[predicate]) * kQuerySteps + queries;
  }

  Load& load_of(Way way) { return loads_[static_cast<size_t>(way)]; }

  void choose_ways() {
    for (uint32_t predicate = 0; predicate < counts_.size(); ++predicate) {
      if (queries_[predicate] == 0) continue;
      buckets_[bucket_of(predicate)].load.add(counts_[predicate], queries_[predicate]);
    }
    for (Bucket& bucket : buckets_) {
      if (bucket.load.queries == 0) continue;
      bucket.way = fastest_way(bucket.load);
      load_of(bucket.way).add(bucket.load);
    }
  }

  Way fastest_way(const Load& load) const {
    if (load.rows_per_query() <= kAlwaysExactRows) return Way::exact;
    if (search_.aim.keeps_to_scan) {
      return search_.scan == Scan::list_major ? Way::masked : Way::tested;
    }
    const double exact = store_.seconds(search_by(Way::exact, load));

    Search scan = at_likely_effort(search_by(Way::tested, load));
    const double rounds = search_.aim.finds_probes && scan.probes != 0 ? kRoundsOverOne : 1;
    const double tested = scan.probes != 0 ? rounds * store_.seconds(scan) : INFINITY;

    scan.where = {.rows_per_query = load.rows_per_query()};
    scan.queries.count = std::llround(load.queries / load.predicates);
    double alone = rounds * store_.seconds(scan);
    if (search_.aim.finds_probes && search_.rerank != 0) {  // rounds may choose an exact scan
      scan.probes = 0;
      alone = std::min(alone, store_.seconds(scan));
    }
    const double masked = load.predicates * (matches_->mask_seconds() + alone);
    if (exact <= std::min(tested, masked)) return Way::exact;
    const double left_out = 1 - std::min(load.rows_per_query() / rows_, 1.0);
    return tested * (1 + kRiskOfTesting * left_out) < masked ? Way::tested : Way::masked;
  }

  // The one round that would settle a typical query.
  Search at_likely_effort(Search search) const {
    if (search.aim.recall == 1 && search.rerank != 0) search.probes = 0, search.rerank = 0;
    if (search.probes == 0) return search;
    const double rows = search.where.rows_per_query;
    double to_fill = lists_ * static_cast<double>(search.depth()) / rows;
    if (search.aim.finds_probes) {
      search = first_round(store_, search);
      search.probes = filtered_probes(search.probes, lists_, rows / rows_);
      to_fill = lists_ * kRowsPerCandidate * static_cast<double>(search.depth()) / rows /
                (search.aim.spills ? 2 : 1);
    }
    search.probes =
        static_cast<int32_t>(std::min<double>(lists_, std::max<double>(search.probes, to_fill)));
    return search;
  }

  Search search_by(Way way, const Load& load) const {
    Search search = search_;
    search.queries.count = static_cast<int64_t>(load.queries);
    search.where.matches = matches_.get();
    search.where.rows_per_query = load.rows_per_query();
    search.where.queries_per_predicate = load.queries / load.predicates;
    if (way == Way::exact) {
      search.probes = 0;
      search.rerank = 0;
      search.aim = {};
    } else if (search.aim.raises_probes) {
      search.probes = filtered_probes(search.probes, lists_, load.rows_per_query() / rows_);
    }
    return search;
  }

  // No `numbers` stand for all.
  void run_masked(uint32_t predicate, const Numbers& numbers) {
    Load load;
    load.add(counts_[predicate], queries_[predicate]);
    Search search = search_by(Way::masked, load);
    const std::unique_ptr<Mask> mask = matches_->make_mask(predicate, call_);
    search.mask = mask.get();
    search.where = {};
    run(search, numbers);
  }

  void run(const Search& search, const Numbers& numbers) {
    run(numbers.empty() ? search : search.picking(numbers));
  }

  void run(const Search& search) {
    call_.checkpoint();
    if (search.aim.recall != 0) return search_in_rounds(store_, search, call_);
    store_.search(search, call_);
  }

  const Store& store_;
  double rows_;
  const Search& search_;
  Call& call_;
  int32_t lists_;  // that may be probed
  std::unique_ptr<Matches> matches_;
  std::span<const uint32_t> counts_;      // [predicate]: of rows
  std::span<const uint32_t> predicates_;  // [query]
  std::vector<uint32_t> queries_;         // [predicate]: how many have it
  std::array<Bucket, kRowSteps * kQuerySteps> buckets_{};
  std::array<Load, 3> loads_{};  // by way
};

}  // namespace

int32_t filtered_probes(int32_t probes, int32_t lists, double allowed_share) {
  const double factor = 1 / std::cbrt(std::min(allowed_share, 1.0));
  return static_cast<int32_t>(std::min<double>(lists, std::round(probes * factor)));
}

void search_with_predicates(const Store& store, int64_t rows, const Search& search, Call& call) {
  // Queries are numbered in 32 bits.
  constexpr int64_t kMostQueries = 1 << 20;
  for_each_piece(search.queries.count, kMostQueries, [&](Piece piece) {
    Search part = search.slice(piece);
    if (part.where.table->count <= piece.count) return Planner(store, rows, part, call).run();

    // A part of a batch pays for counting only its own predicates.
    PredicateSet own;
    std::vector<uint32_t> predicates(piece.count);
    own.expect(piece.count);
    for (int64_t i = 0; i < piece.count; ++i) {
      predicates[i] = own.add(*part.where.table, part.where.predicates[i]);
    }
    const PredicateTable table = own.table();
    part.where = {&table, predicates.data()};
    Planner(store, rows, part, call).run();
  });
}

}  // namespace gpuann
