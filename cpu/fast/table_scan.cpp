// The query-major scan of codes. With q the query and c the list's origin, both less the source's
// centre, and y the codewords, a squared distance is
//   |q - c|^2 + (|y|^2 + 2 c.y) - 2 q.y.
// The middle term is stored with the row, and the last is a sum from one table for all lists. A
// negated product is -q.c - q.y, with no centre.
#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "cpu/common/blocks.hpp"
#include "cpu/fast/rounding.hpp"
#include "cpu/fast/scans.hpp"
#include "cpu/fast/screen.hpp"

namespace gpuann::cpu {
namespace {

// A run with fewer rows to score is not worth screening.
constexpr int kFewestToScreen = 6;

// The pages of a query's lists are dealt out in turn to `parts` tasks.
class TableWorker {
 public:
  TableWorker(const CodeSource& source, const Scope& scope, const Probes& probes,
              std::span<Shortlist> shortlists, int64_t parts)
      : source_(source),
        scope_(scope),
        probes_(probes),
        shortlists_(shortlists),
        parts_(parts),
        rounding_(source.dimension()),
        judge_(source),
        weights_(source.dimension()),
        table_(source.reader().table_size()),
        screen_(source.kernels(), source.shape()) {}

  void run(int64_t task) {
    Shortlist& shortlist = shortlists_[task / parts_];
    const float from_centre = fill_table(shortlist.query());
    std::optional<Stop> fetched;
    for_each_stop(task, shortlist.query(), from_centre, [&](const Stop& next) {
      scope_.checkpoint();
      if (fetched) scan_page(*fetched, next, shortlist);
      fetched = next;
    });
    if (fetched) scan_page(*fetched, *fetched, shortlist);
  }

 private:
  // A page to scan. Pages lie apart in memory, so each is fetched while the one before is scanned.
  struct Stop {
    Place first;
    int32_t rows;
    Base base;
    const Page* page;
  };

  template <class Visit>
  void for_each_stop(int64_t task, const float* query, float from_centre, const Visit& visit) {
    const Lists& lists = source_.lists();

    int64_t slot = task % parts_ * kPageRows;
    for (const uint32_t list : probes_.of(task / parts_)) {
      const int64_t size = lists.size(list);
      Base base = slot < size ? judge_.base(query, source_.origin(list)) : Base{};
      base.reach += 2 * from_centre;  // for both q and c, which is no longer than q and q - c
      for (; slot < size; slot += parts_ * kPageRows) {
        const Place first{list, static_cast<uint32_t>(slot)};
        const auto rows = std::min<int32_t>(kPageRows, size - slot);
        visit(Stop{first, rows, base, &lists.page(first)});
      }
      slot -= round_up(size, kPageRows);
    }
  }

  // Returns the length of the query less the centre, if that is what the table is made from.
  float fill_table(const float* query) {
    float from_centre = 0;
    if (source_.by_product()) {
      for (size_t i = 0; i < weights_.size(); ++i) weights_[i] = -query[i];
    } else {
      from_centre = rounding_.radius(
          source_.kernels().centre(query, source_.centre(), source_.dimension(), weights_.data()));
      for (float& weight : weights_) weight *= -2;
    }
    source_.reader().fill_table(source_.kernels(), weights_.data(), table_.data());
    screens_ = Screen::exists(source_.kernels(), source_.shape()) && screen_.fill(table_.data());
    return from_centre;
  }

  void scan_page(const Stop& stop, const Stop& next, Shortlist& shortlist) {
    const auto& [first, rows, base, page] = stop;
    const Kernels& kernels = source_.kernels();
    prefetch(next.page->table_terms.data(), next.rows * sizeof(float));
    prefetch(next.page->squared_lengths.data(), next.rows * sizeof(float));
    const float radius = rounding_.radius(kernels.extent(page->squared_lengths.data(), rows).most);
    const float margin = rounding_.margin(base.score, base.reach, radius, source_.by_product());

    uint64_t wanted = 0;
    for (int32_t row = 0; row < rows; row += kMaskRows) {
      wanted |= uint64_t{contenders(stop, next, row, shortlist.limit(base.score, margin))} << row;
    }
    if (wanted == 0) return;
    sums_ = page->table_terms;
    source_.reader().add_entries(page->codes.data(), wanted, table_.data(), sums_.data());
    for (int32_t row = 0; row < rows; row += kMaskRows) {
      const Place run{first.list, first.slot + row};
      const uint32_t mask =
          kernels.mask_values(&sums_[row], 1, shortlist.limit(base.score, margin)) &
          static_cast<uint32_t>(wanted >> row);
      if (mask != 0) shortlist.offer({run, mask, &sums_[row], 1, base.score, margin}, judge_);
    }
  }

  // Which rows of the run from `row` on may be within the limit. Fetches that run of the next page.
  uint32_t contenders(const Stop& stop, const Stop& next, int32_t row, float limit) const {
    const uint32_t eligible = source_.eligible({stop.first.list, stop.first.slot + row}, scope_);
    const CodeShape& shape = source_.shape();
    const int32_t code_bytes = shape.code_bytes();
    const CodeRun run{&stop.page->codes[row * code_bytes], code_bytes, shape.bits,
                      &stop.page->table_terms[row], &next.page->codes[row * code_bytes]};
    if (screens_ && limit < kInfinity && std::popcount(eligible) >= kFewestToScreen) {
      return eligible & screen_.pass(run, limit);
    }
    if (eligible != 0) prefetch(run.upcoming, kMaskRows * code_bytes);
    return eligible;
  }

  const CodeSource& source_;
  const Scope& scope_;
  const Probes& probes_;
  std::span<Shortlist> shortlists_;
  int64_t parts_;
  Rounding rounding_;
  Judge judge_;
  std::vector<float> weights_;
  Aligned<float> table_;
  Screen screen_;
  bool screens_ = false;  // for this query

  std::array<float, kPageRows> sums_{};
};

// One thread's part of measure_codes().
class Measurer {
 public:
  explicit Measurer(const CodeSource& source)
      : source_(source),
        code_(source.shape().code_bytes() + kCodeSlack),
        row_(source.buffer_size(1)),
        wide_(source.dimension()) {}

  CodeTerms measure(uint32_t list, const uint8_t* code) {
    std::copy_n(code, code_.size() - kCodeSlack, code_.begin());
    source_.reader().decode(code_.data(), 1, row_.data());
    const double square = product_with_row(row_.data(), nullptr);
    if (source_.by_product()) return {static_cast<float>(square), 0};
    const double cross = product_with_row(source_.origin(list), source_.centre());
    return {static_cast<float>(square), static_cast<float>(square + 2 * cross)};
  }

 private:
  double product_with_row(const float* vector, const float* less) {
    const int32_t dimension = source_.dimension();
    source_.kernels().widen(vector, less, dimension, wide_.data());
    double negated = 0;
    source_.kernels().negated_products(wide_.data(), one_row(row_.data(), dimension), &negated);
    return -negated;
  }

  const CodeSource& source_;
  std::vector<uint8_t> code_;
  Aligned<float> row_;
  Aligned<double> wide_;
};

int64_t row_cycles(const CodeSource& source) {
  const CodeShape& shape = source.shape();
  if (!Screen::exists(source.kernels(), shape))
    return 2 * round_up(shape.subquantizers, kCodeGroup) + 6;
  return (shape.bits == 4 ? shape.subquantizers / 4 : shape.subquantizers) + 6;
}

int64_t filling_cycles(const CodeSource& source) {
  return int64_t{source.dimension()} * source.shape().codewords() / 2;
}

}  // namespace

void scan_tables(const Machine& machine, const CodeSource& source, const Scope& scope,
                 const Probes& probes, std::span<Shortlist> shortlists) {
  const int64_t queries = std::ssize(shortlists);
  const int64_t workers = machine.workers((sizeof(float) + 1) * source.reader().table_size() +
                                          sizeof(float) * source.buffer_size(4));
  // Each part fills the table anew.
  const int64_t worthwhile =
      table_cycles(source, probes) / (kCyclesWorthSharing + filling_cycles(source));
  const int64_t parts = std::max<int64_t>(1, std::min(workers, worthwhile) / queries);
  machine.share(queries * parts, worthwhile > 1 ? workers : 1,
                [&] { return TableWorker(source, scope, probes, shortlists, parts); });
}

void measure_codes(const Machine& machine, const CodeSource& source, const EncodedRows& rows,
                   std::span<CodeTerms> terms) {
  const int64_t code_bytes = source.shape().code_bytes();
  for_each_block(machine.resources.threads, std::ssize(terms), rows_per_block(source.dimension()),
                 [&](int64_t first, int64_t end) {
                   Measurer measurer(source);
                   for (int64_t i = first; i < end; ++i) {
                     terms[i] = measurer.measure(rows.lists[i], &rows.codes[i * code_bytes]);
                   }
                 });
}

int64_t table_cycles(const CodeSource& source, const Probes& probes) {
  int64_t rows = 0;
  for (const uint32_t list : probes.lists) rows += source.size(list);
  const int64_t visits = std::ssize(probes.lists);
  return rows * row_cycles(source) + visits * source.dimension() +
         visits / probes.each * filling_cycles(source);
}

}  // namespace gpuann::cpu
