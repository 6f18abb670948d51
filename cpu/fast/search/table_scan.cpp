// The query-major scan of codes. It takes a query's pages in rounds of two steps. First every row
// gets a floor, which its score cannot be under; that is most of the work. Then the few rows with
// low floors are estimated and offered, the lowest first, since they rule out most of the others.
//
// Threads that share a query each fill a table of their own: that is sooner done than one is passed
// from core to core.
#include <algorithm>
#include <array>
#include <bit>

#include "cpu/common/blocks.hpp"
#include "cpu/fast/search/scans.hpp"
#include "cpu/fast/search/table.hpp"
#include "cpu/fast/select.hpp"

namespace gpuann::cpu {
namespace {

constexpr size_t kRoundPages = 512;  // whose floors stay in the second-level cache
constexpr size_t kPagesAhead = 2;

// A page of the round.
struct Stop {
  const Page* page;
  Place first;
  uint64_t waiting;  // a bit for each row that may be a hit, and has not been offered
  Base base;
  float margin = 0;
  float least_floor = 0;
};

int64_t count_pages(const CodeSource& source, std::span<const uint32_t> lists) {
  int64_t pages = 0;
  for (const uint32_t list : lists) pages += ceil_div(source.size(list), kPageRows);
  return pages;
}

// A task is one of `parts` even shares of the pages of a query's lists.
class TableWorker {
 public:
  static uint64_t bytes(const CodeSource& source, int64_t k) {
    return Table::bytes(source) + Shortlist::bytes(k) + sizeof(float) * source.buffer_size(3) +
           kRoundPages * (sizeof(Stop) + 2 * sizeof(float) * kPageRows);
  }

  TableWorker(const CodeSource& source, const Scope& scope, const Probes& probes,
              std::span<Shortlist> shortlists, int64_t parts)
      : source_(source),
        scope_(scope),
        probes_(probes),
        wholes_(shortlists),
        parts_(parts),
        judge_(source),
        table_(source) {
    stops_.reserve(kRoundPages);
  }

  void run(int64_t task) {
    const int64_t query = task / parts_;
    const std::span<const uint32_t> lists = probes_.of(query);
    Piece share = even_share(count_pages(source_, lists), parts_, task % parts_);
    shortlist_.open_part_of(wholes_[query]);
    for (size_t i = 0; i < lists.size(); ++i) {
      const int64_t pages = ceil_div(source_.size(lists[i]), kPageRows);
      const int64_t first = std::max<int64_t>(share.start, 0);
      const int64_t end = std::min(share.end(), pages);
      if (first < end) visit(lists[i], {first, end - first});
      share.start -= pages;  // now from the start of the next list
    }
    end_round();
    wholes_[query].absorb(shortlist_, judge_);
  }

 private:
  void visit(uint32_t list, Piece pages) {
    const Base base = judge_.base(shortlist_.query(), source_.origin(list));
    for (int64_t number = pages.start; number < pages.end(); ++number) {
      const Place first{list, static_cast<uint32_t>(number * kPageRows)};
      const uint64_t eligible = scope_.allowed_from(first);
      if (eligible == 0) continue;
      stops_.push_back({&source_.lists().page(first), first, eligible, base});
      __builtin_prefetch(stops_.back().page);
      if (stops_.size() == kRoundPages) end_round();
    }
  }

  void end_round() {
    if (stops_.empty()) return;
    table_.fill(shortlist_.query());
    floors_.resize(stops_.size() * kPageRows);
    for (size_t i = 0; i < stops_.size(); ++i) {
      scope_.checkpoint();
      set_floors(stops_[i], look_ahead(i), &floors_[i * kPageRows]);
    }
    if (shortlist_.bound() == kInfinity) {
      offer_up_to(floor_of_about(shortlist_.k()));
      shortlist_.tighten();
    }
    offer_up_to(kInfinity);
    stops_.clear();
  }

  // Returns the page to fetch while stop `i` is scanned.
  const Page& look_ahead(size_t i) const {
    const auto page = [&](size_t j) { return stops_[std::min(j, stops_.size() - 1)].page; };
    if (i % kLocatedTogether == 0) {
      for (size_t j = i; j < i + kLocatedTogether + kPagesAhead; ++j) {
        __builtin_prefetch(page(j)->facts->table_terms.data());
        __builtin_prefetch(&page(j)->codes[kPageRows * source_.lists().code_bytes() - 1]);
      }
    }
    const Page& upcoming = *page(i + kPagesAhead);
    prefetch(upcoming.facts->table_terms.data(), kPageRows * sizeof(float));
    return upcoming;
  }

  void set_floors(Stop& stop, const Page& upcoming, float* floors) const {
    stop.margin = table_.margin(*stop.page, stop.base);
    if (stop.margin < kInfinity) {
      // The second margin is for the rounding of the floor itself.
      table_.underestimate(*stop.page, stop.waiting, stop.base.score - 2 * stop.margin, upcoming,
                           floors);
    } else {
      std::fill_n(floors, kPageRows, -kInfinity);
    }
    for (uint64_t others = ~stop.waiting; others != 0; others &= others - 1) {
      floors[std::countr_zero(others)] = kInfinity;
    }
    stop.least_floor = source_.kernels().extent(floors, kPageRows).least;
  }

  // A floor that a few more than `count` rows have or are under. The rows are dealt into twice as
  // many hands, so that few of the lowest share one.
  float floor_of_about(int64_t count) {
    const int64_t hands = round_up(2 * count, kPageRows);
    if (hands > std::ssize(floors_)) return kInfinity;
    least_floors_.assign(hands, kInfinity);
    for_each_piece(std::ssize(floors_), hands, [&](Piece deal) {
      source_.kernels().keep_least(&floors_[deal.start], deal.count, least_floors_.data());
    });
    return value_at_rank(least_floors_, count - 1);
  }

  void offer_up_to(float highest_floor) {
    for (size_t i = 0; i < stops_.size(); ++i) {
      const float limit = std::min(highest_floor, shortlist_.bound());
      if (stops_[i].least_floor > limit) continue;
      uint64_t rows = 0;
      for (int32_t row = 0; row < kPageRows; row += kMaskRows) {
        rows |= uint64_t{source_.kernels().mask_values(&floors_[i * kPageRows + row], 1, limit)}
                << row;
      }
      offer(stops_[i], rows & stops_[i].waiting);
    }
  }

  void offer(Stop& stop, uint64_t rows) {
    if (rows == 0) return;
    scope_.checkpoint();
    stop.waiting &= ~rows;
    table_.estimate(*stop.page, rows, estimates_.data());
    for (int32_t row = 0; row < kPageRows; row += kMaskRows) {
      const Place run{stop.first.list, stop.first.slot + row};
      const auto mask = static_cast<uint32_t>(rows >> row);
      if (mask != 0)
        shortlist_.offer({run, mask, &estimates_[row], 1, stop.base.score, stop.margin}, judge_);
    }
  }

  const CodeSource& source_;
  const Scope& scope_;
  const Probes& probes_;
  std::span<Shortlist> wholes_;
  int64_t parts_;
  Judge judge_;
  Table table_;
  Shortlist shortlist_;  // for the task

  std::vector<Stop> stops_;
  Uncleared<float> floors_;  // [stop][row]
  std::vector<float> least_floors_;
  std::array<float, kPageRows> estimates_{};
};

}  // namespace

void scan_tables(const Machine& machine, const CodeSource& source, const Scope& scope,
                 const Probes& probes, std::span<Shortlist> shortlists) {
  const int64_t queries = std::ssize(shortlists);
  // Threads that share a query fill their tables at the same time, so that is no work to share.
  const int64_t worthwhile =
      (table_cycles(source, probes) - Table::filling_cycles(source)) / kCyclesWorthSharing;
  const int64_t workers = std::clamp<int64_t>(
      worthwhile, 1, machine.workers(TableWorker::bytes(source, shortlists[0].k())));
  const int64_t parts = std::max<int64_t>(1, workers / queries);
  machine.share(queries * parts, workers,
                [&] { return TableWorker(source, scope, probes, shortlists, parts); });
}

int64_t table_cycles(const CodeSource& source, const Probes& probes) {
  int64_t rows = 0;
  for (const uint32_t list : probes.lists) rows += source.size(list);
  const int64_t visits = std::ssize(probes.lists);
  return rows * Table::row_cycles(source) + visits * source.dimension() +
         visits / probes.each * Table::filling_cycles(source);
}

}  // namespace gpuann::cpu
