// The query-major scan of PQ codes, by lookup tables (LUTs).
//
// A table holds the product of each of the query's sub-vectors with each codeword, so a row's score
// is a sum of the entries that its code names. This is the asymmetric distance computation (ADC) of
// Jégou, Douze and Schmid, "Product quantization for nearest neighbor search", 2011. One table
// serves all of a query's lists. With q the query and c the list's origin, both less the source's
// centre, and y the decoded residual, a squared distance is
//   |q - c|^2 + (|y|^2 + 2 c.y) - 2 q.y.
// The first part is the list's base, the second is a term stored with the row, and the last is the
// sum from the table. A negated product is -q.c - q.y, with no centre and a term of zero.
//
// Pages are taken in rounds of two steps. First every row gets a lower bound of its score, from a
// copy of the table in bytes; that is most of the work. Then the few rows with low bounds are
// estimated in float and offered to the top-k, the lowest first, since they rule out most of the
// others. Pruning by such bounds is from André, Kermarrec and Le Scouarnec, "Cache locality is not
// enough: high-performance nearest neighbor search with product quantization fast scan", 2015.
//
// Threads that share a query each fill a table of their own, which is faster than passing one from
// core to core.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "cpu/codec/pq/pq_codec.hpp"
#include "cpu/topk/select.hpp"

namespace gpuann::cpu {
namespace {

// ---- The table in bytes

// Sums have 16 bits, so long codes get fewer levels. Past this they would rule little out.
constexpr int32_t kMostSubquantizers = 1024;

int32_t top_level(const PqShape& shape) {
  return std::min<int32_t>(std::numeric_limits<uint8_t>::max(),
                           std::numeric_limits<uint16_t>::max() / shape.subquantizers);
}

// A lookup table with each entry rounded down to a byte, its level. Sums of levels take a fraction
// of the time of those in float, and give lower bounds of them.
class QuantizedLut {
 public:
  // Whether these kernels can scan such codes by bytes.
  static bool exists(const Kernels& kernels, const PqShape& shape) {
    return kernels.pq_lut != nullptr && (shape.bits == 4 || shape.bits == 8) &&
           shape.subquantizers <= kMostSubquantizers;
  }

  QuantizedLut(const Kernels& kernels, const PqShape& shape) : kernels_(kernels), shape_(shape) {}

  // The table is [subquantizers][codewords]. Returns whether it could be rounded.
  bool fill(const float* table) {
    const int32_t words = shape_.codewords();
    least_.resize(shape_.subquantizers);
    levels_.resize(int64_t{shape_.subquantizers} * words);
    levels_.resize(int64_t{round_up(shape_.subquantizers, 2)} * words, 0);  // for a last half byte

    float widest = 0;
    double bias = 0;
    double size = 0;
    for (int32_t m = 0; m < shape_.subquantizers; ++m) {
      const Extent extent = kernels_.extent(table + m * words, words);
      least_[m] = extent.least;
      widest = std::max(widest, extent.most - extent.least);
      bias += extent.least;
      size += std::abs(extent.least) + std::abs(extent.most);
    }
    step_ = widest / static_cast<float>(top_level(shape_));
    if (!(size < ErrorBound::kSafe) || !std::isnormal(step_)) return false;

    // A level is (entry - least) / step after three roundings, so it may be too high by 3 u of
    // itself, with u = 2^-24. A sum of levels is under 2^16, so it is too high by under 0.02, which
    // one step covers. The bias is rounded to float and then takes part in a few additions, each of
    // which costs u times `size` at most; 2^-21 allows for eight.
    bias_ = static_cast<float>(bias - step_ - size * 0x1p-21);
    for (int32_t m = 0; m < shape_.subquantizers; ++m) {
      kernels_.pq_lut->quantize(table + m * words, words, least_[m], 1 / step_,
                                &levels_[m * words]);
    }
    return true;
  }

  // out[row] is at most offset + the row's term + its entries in the table, but for the rounding of
  // the first two.
  void lower_bounds(const CodeRun& run, float offset, float* out) const {
    kernels_.pq_lut->sum(run, {levels_.data(), step_}, offset + bias_, out);
  }

 private:
  const Kernels& kernels_;
  PqShape shape_;
  std::vector<float> least_;   // of each sub-quantizer's entries
  Uncleared<uint8_t> levels_;  // of each entry, above that least
  float step_ = 0;             // between levels
  float bias_ = 0;             // the sum of the least entries, less what rounding may add
};

// ---- The table in float

static_assert(kPageRows % kMostBytes == 0, "the kernels on bytes may read and write a whole page");

// A page with fewer rows to score is estimated in float at once.
constexpr int kFewestForBytes = 8;

// Adds to sums[i] the entries that code i names, for each bit i of `rows`. A group's part of the
// table stays in the first-level cache while all the codes pass.
template <int Bits>
void add_entries(const PqShape& shape, const uint8_t* codes, uint64_t rows, const float* table,
                 float* sums) {
  const int64_t code_bytes = shape.code_bytes();
  for (int32_t m = 0; m < shape.subquantizers; m += kSubcodeGroup) {
    for (uint64_t left = rows; left != 0; left &= left - 1) {
      const int row = std::countr_zero(left);
      const uint64_t group = load_group(codes + row * code_bytes);
      const auto entry = [&](int i) {
        return table[(i << Bits) + size_t{subcode<Bits>(group, i)}];
      };
      sums[row] +=
          (entry(0) + entry(1) + entry(2) + entry(3)) + (entry(4) + entry(5) + entry(6) + entry(7));
    }
    codes += Bits;
    table += kSubcodeGroup << Bits;
  }
}

// One query's lookup table. Each thread needs its own. `rows` has a bit for each row of the page
// that is wanted, and `out` has room for all of them.
class LookupTable {
 public:
  static uint64_t bytes(const PqSource& source) {
    return (sizeof(float) + 1) * lut_size(source.shape()) + sizeof(float) * source.dimension();
  }

  // Rough costs of fill(), and of lower_bounds() for each row.
  static int64_t filling_cycles(const PqSource& source) {
    const PqShape& shape = source.shape();
    return int64_t{shape.dimension + 2 * shape.subquantizers} * shape.codewords() / 4;
  }

  static int64_t row_cycles(const PqSource& source) {
    constexpr int64_t kBesideLookups = 4;
    const PqShape& shape = source.shape();
    if (!QuantizedLut::exists(source.kernels(), shape)) {
      return 2 * round_up(shape.subquantizers, kSubcodeGroup) + kBesideLookups;
    }
    const int64_t lookups_per_cycle =
        source.kernels().pq_lut->lookups_per_cycle * (shape.bits == 4 ? 4 : 1);
    return shape.subquantizers / lookups_per_cycle + kBesideLookups;
  }

  explicit LookupTable(const PqSource& source)
      : source_(source),
        error_(source.dimension()),
        weights_(source.dimension()),
        entries_(lut_size(source.shape())),
        quantized_(source.kernels(), source.shape()) {}

  // Does nothing if it was last filled for the query at this address.
  void fill(const float* query) {
    if (query == query_) return;
    query_ = query;
    if (source_.inner_product()) {
      for (size_t i = 0; i < weights_.size(); ++i) weights_[i] = -query[i];
    } else {
      from_centre_ = error_.radius(
          source_.kernels().centre(query, source_.centre(), source_.dimension(), weights_.data()));
      for (float& weight : weights_) weight *= -2;
    }
    const PqShape& shape = source_.shape();
    for (int32_t m = 0; m < shape.subquantizers; ++m) {
      source_.kernels().weighted_sum(source_.codeword_columns(m), &weights_[source_.start(m)],
                                     &entries_[m * shape.codewords()]);
    }
    std::fill(entries_.begin() + shape.subquantizers * shape.codewords(), entries_.end(), 0.0F);
    is_quantized_ =
        QuantizedLut::exists(source_.kernels(), shape) && quantized_.fill(entries_.data());
  }

  // How far base.score + an estimate for the page can be from the true score. The row y is
  // multiplied by both q and c, and |c| <= |q| + |q - c|, so together they are no longer than
  // |q - c| + 2 |q|. That takes the place of the query's length in ErrorBound::margin().
  float margin(const Page& page, OriginScore base) const {
    return error_.margin(base.score, base.query_norm + 2 * from_centre_,
                         error_.radius(page.most_squared_length), source_.inner_product());
  }

  // out[row] = its term + its entries.
  void estimate(const Page& page, uint64_t rows, float* out) const {
    std::ranges::copy(page.metadata->codec_terms, out);
    as_constant<4, 8>(source_.shape().bits, [&](auto bits) {
      add_entries<decltype(bits)::value>(source_.shape(), page.codes.get(), rows, entries_.data(),
                                         out);
    });
  }

  // out[row] is at most offset + its estimate, but for the rounding of that sum. It fetches the
  // codes of the upcoming page meanwhile.
  void lower_bounds(const Page& page, uint64_t rows, float offset, const Page& upcoming,
                    float* out) const {
    const int32_t code_bytes = source_.shape().code_bytes();
    if (is_quantized_ && std::popcount(rows) >= kFewestForBytes) {
      const CodeRun run{
          page.codes.get(),     static_cast<int32_t>(std::bit_width(rows)), code_bytes,
          source_.shape().bits, page.metadata->codec_terms.data(),          upcoming.codes.get()};
      return quantized_.lower_bounds(run, offset, out);
    }
    prefetch(upcoming.codes.get(), std::bit_width(rows) * code_bytes);
    estimate(page, rows, out);
    for (int32_t row = 0; row < kPageRows; ++row) out[row] += offset;
  }

 private:
  const PqSource& source_;
  ErrorBound error_;
  const float* query_ = nullptr;
  std::vector<float> weights_;  // what the codewords are multiplied by
  float from_centre_ = 0;       // the query's distance, if the table is made from the difference
  Uncleared<float> entries_;
  QuantizedLut quantized_;
  bool is_quantized_ = false;  // for this query
};

// ---- The scan

constexpr size_t kRoundPages = 512;  // whose lower bounds stay in the second-level cache
constexpr size_t kPagesAhead = 2;

// A page of the round.
struct PageScan {
  const Page* page;
  Place first;
  uint64_t pending;  // a bit for each row that may be a hit, and has not been offered
  OriginScore base;
  float margin = 0;
  float least_bound = 0;  // of its rows' lower bounds
};

int64_t count_pages(const PqSource& source, std::span<const uint32_t> lists) {
  int64_t pages = 0;
  for (const uint32_t list : lists) pages += ceil_div(source.size(list), kPageRows);
  return pages;
}

// A task is one of `parts` even shares of the pages of a query's lists.
class LutWorker {
 public:
  static uint64_t bytes(const PqSource& source, int64_t k) {
    return LookupTable::bytes(source) + TopK::bytes(k) + sizeof(float) * source.buffer_size(3) +
           kRoundPages * (sizeof(PageScan) + 2 * sizeof(float) * kPageRows);
  }

  LutWorker(const PqSource& source, const RowFilter& filter, const Probes& probes,
            std::span<TopK> tops, int64_t parts)
      : source_(source),
        filter_(filter),
        probes_(probes),
        tops_(tops),
        parts_(parts),
        rescorer_(source),
        lut_(source) {
    pages_.reserve(kRoundPages);
  }

  void run(int64_t task) {
    const int64_t query = task / parts_;
    const std::span<const uint32_t> lists = probes_.of(query);
    Piece share = even_share(count_pages(source_, lists), parts_, task % parts_);
    top_.open_partial(tops_[query]);
    for (size_t i = 0; i < lists.size(); ++i) {
      const int64_t pages = ceil_div(source_.size(lists[i]), kPageRows);
      const int64_t first = std::max<int64_t>(share.start, 0);
      const int64_t end = std::min(share.end(), pages);
      if (first < end) add_pages(lists[i], {first, end - first});
      share.start -= pages;  // now from the start of the next list
    }
    end_round();
    tops_[query].merge(top_, rescorer_);
  }

 private:
  void add_pages(uint32_t list, Piece pages) {
    const OriginScore base = rescorer_.base(top_.query(), source_.origin(list));
    for (int64_t number = pages.start; number < pages.end(); ++number) {
      const Place first{list, static_cast<uint32_t>(number * kPageRows)};
      const uint64_t eligible = filter_.allowed_from(first);
      if (eligible == 0) continue;
      pages_.push_back({&source_.lists().page(first), first, eligible, base});
      __builtin_prefetch(pages_.back().page);
      if (pages_.size() == kRoundPages) end_round();
    }
  }

  void end_round() {
    if (pages_.empty()) return;
    lut_.fill(top_.query());
    lower_bounds_.resize(pages_.size() * kPageRows);
    for (size_t i = 0; i < pages_.size(); ++i) {
      filter_.checkpoint();
      set_lower_bounds(pages_[i], look_ahead(i), &lower_bounds_[i * kPageRows]);
    }
    if (top_.bound() == kInfinity) {
      offer_up_to(bound_of_least(source_.kernels(), lower_bounds_, top_.k(), bucket_minima_));
      top_.tighten();
    }
    offer_up_to(kInfinity);
    pages_.clear();
  }

  // Returns the page to fetch while page `i` is scanned.
  const Page& look_ahead(size_t i) const {
    const auto page = [&](size_t j) { return pages_[std::min(j, pages_.size() - 1)].page; };
    if (i % kTlbBatch == 0) {
      for (size_t j = i; j < i + kTlbBatch + kPagesAhead; ++j) {
        __builtin_prefetch(page(j)->metadata->codec_terms.data());
        __builtin_prefetch(&page(j)->codes[kPageRows * source_.lists().code_bytes() - 1]);
      }
    }
    const Page& upcoming = *page(i + kPagesAhead);
    prefetch(upcoming.metadata->codec_terms.data(), kPageRows * sizeof(float));
    return upcoming;
  }

  void set_lower_bounds(PageScan& scan, const Page& upcoming, float* bounds) const {
    scan.margin = lut_.margin(*scan.page, scan.base);
    if (scan.margin < kInfinity) {
      // One margin is for the estimate, and one for the sums of the lower bound itself.
      lut_.lower_bounds(*scan.page, scan.pending, scan.base.score - 2 * scan.margin, upcoming,
                        bounds);
    } else {
      std::fill_n(bounds, kPageRows, -kInfinity);
    }
    for (uint64_t others = ~scan.pending; others != 0; others &= others - 1) {
      bounds[std::countr_zero(others)] = kInfinity;
    }
    scan.least_bound = source_.kernels().extent(bounds, kPageRows).least;
  }

  void offer_up_to(float threshold) {
    for (size_t i = 0; i < pages_.size(); ++i) {
      const float limit = std::min(threshold, top_.bound());
      if (pages_[i].least_bound > limit) continue;
      uint64_t rows = 0;
      for (int32_t row = 0; row < kPageRows; row += kMaskRows) {
        rows |=
            uint64_t{source_.kernels().mask_values(&lower_bounds_[i * kPageRows + row], 1, limit)}
            << row;
      }
      offer(pages_[i], rows & pages_[i].pending);
    }
  }

  void offer(PageScan& scan, uint64_t rows) {
    if (rows == 0) return;
    filter_.checkpoint();
    scan.pending &= ~rows;
    lut_.estimate(*scan.page, rows, estimates_.data());
    for (int32_t row = 0; row < kPageRows; row += kMaskRows) {
      const Place run{scan.first.list, scan.first.slot + row};
      const auto mask = static_cast<uint32_t>(rows >> row);
      if (mask != 0)
        top_.offer({run, mask, &estimates_[row], 1, scan.base.score, scan.margin}, rescorer_);
    }
  }

  const PqSource& source_;
  const RowFilter& filter_;
  const Probes& probes_;
  std::span<TopK> tops_;
  int64_t parts_;
  Rescorer rescorer_;
  LookupTable lut_;
  TopK top_;  // for the task

  std::vector<PageScan> pages_;
  Uncleared<float> lower_bounds_;  // [page][row]
  Uncleared<float> bucket_minima_;
  std::array<float, kPageRows> estimates_{};
};

}  // namespace

void scan_with_luts(const Resources& resources, const PqSource& source, const RowFilter& filter,
                    const Probes& probes, std::span<TopK> tops) {
  const int64_t queries = std::ssize(tops);
  // Threads that share a query fill their tables at the same time, so more threads do not
  // shorten that part.
  const int64_t worthwhile =
      (lut_cycles(source, probes) - LookupTable::filling_cycles(source)) / kCyclesWorthSharing;
  const int64_t workers =
      std::clamp<int64_t>(worthwhile, 1, resources.workers(LutWorker::bytes(source, tops[0].k())));
  const int64_t parts = std::max<int64_t>(1, workers / queries);
  resources.share(queries * parts, workers,
                  [&] { return LutWorker(source, filter, probes, tops, parts); });
}

// `probes` and `rows` are summed over the queries.
double lut_cycles(const PqSource& source, double queries, double probes, double rows) {
  return rows * LookupTable::row_cycles(source) + probes * source.dimension() +
         queries * LookupTable::filling_cycles(source);
}

int64_t lut_cycles(const PqSource& source, const Probes& probes) {
  int64_t rows = 0;
  for (const uint32_t list : probes.lists) rows += source.size(list);
  const int64_t probe_count = std::ssize(probes.lists);
  const int64_t queries = probe_count / probes.each;
  return static_cast<int64_t>(lut_cycles(source, queries, probe_count, rows));
}

}  // namespace gpuann::cpu
