// The scan of scalar codes. The (query, list) pairs are grouped by list, and a task is some pages
// of a list with some of its queries. Several queries share one unpacking of those pages into
// bytes; a lone one unpacks them in registers. Each query meets its nearest list before the others,
// since that bounds its k-th score so well that few later rows pass.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <vector>

#include "cpu/codec/scalar/scalar_codec.hpp"
#include "cpu/topk/best_rows.hpp"
#include "cpu/topk/select.hpp"

namespace gpuann::cpu {
namespace {

static_assert(kPageRows % kMostBlockRows == 0 && kCodeSlack >= kMostBytes,
              "the kernels may read and write a whole page");

// A task's unpacked rows stay in the second-level cache.
constexpr int64_t kUnpackedBytes = 256 << 10;
constexpr int64_t kMostTaskPages = 16;
constexpr int64_t kMostTaskQueries = 256;

// Where under one row in so many is allowed, a lone query skips the rest.
constexpr int64_t kRowsPerAllowed = 4;

// A projection rounds its vector to about 2^-15 of its length. So the difference of two is good to
// 2^-8, as fine as a byte, unless its squared length is under this share of theirs.
constexpr float kLeastShareOfCentred = 0x1p-14F;

// Rough costs in processor cycles.
struct ScalarCosts {
  explicit ScalarCosts(const ScalarSource& source)
      : pair(source.shape().dimension / 6.0 + source.width() / 3.0 + 300),
        unpacking(source.width() / 24.0 + source.shape().code_bytes() / 8.0),
        score(1.0 * source.width() / source.kernels().scalar->products_per_cycle + 0.7) {}

  double pair;       // of a query and a list
  double unpacking;  // a row, from memory
  double score;      // of a row for a query
};

// Some pages of a list, and some of the pairs that have it.
struct ScalarTask {
  uint32_t list;
  Piece pages;
  std::span<const uint32_t> pairs;  // as positions in Probes::lists
};

// What a batch's scan knows of each query, and of each of its pairs.
struct ScalarBatch {
  ScalarBatch(const ScalarSource& source, const CodeSearch& search)
      : projected(search.queries.count * source.width()),
        from_centre(search.queries.count),
        bases(search.probes.lists.size()),
        best(search.queries.count) {
    const Kernels& kernels = source.kernels();
    const int32_t dimension = search.queries.dimension;
    const int64_t each = search.probes.each;
    ThreadPool& threads = search.resources.threads;
    const int64_t between_checkpoints =
        search.resources.cached_rows(int64_t{dimension} * ceil_div(source.width(), kPageRows));
    for_each_piece(search.queries.count, between_checkpoints, [&](Piece piece) {
      search.filter.checkpoint();
      source.project(threads, search.queries.slice(piece), source.query_centre(),
                     &projected[piece.start * source.width()]);
    });

    const auto compare =
        source.inner_product() ? kernels.negated_product : kernels.squared_distance;
    const auto origin_of = [&](int64_t pair) {
      return source.origins().of(search.probes.lists[pair]);
    };
    const auto score_origins = [&](int64_t first, int64_t end) {
      constexpr size_t kBytesAhead = 512;  // from there the processor follows on by itself
      search.filter.checkpoint();
      for (int64_t pair = first; pair < end; ++pair) {
        prefetch(origin_of(std::min(pair + 2, end - 1)), kBytesAhead);
        const float* query = search.queries[pair / each];
        bases[pair] = compare(query, origin_of(pair), dimension);
        if (pair % each != 0) continue;
        from_centre[pair / each] =
            kernels.squared_distance(query, source.query_centre(), dimension);
      }
    };
    for_each_block(threads, std::ssize(bases), 4 * rows_per_block(dimension), score_origins);
  }

  Uncleared<float> projected;    // [query][width]
  Uncleared<float> from_centre;  // [query]: the squared length of what was projected
  Uncleared<float> bases;        // [pair]: the score of the list's origin
  std::vector<BestRows> best;    // [query]
};

int64_t unpacked_words(const ScalarSource& source) { return source.width() / 4 + 2; }  // of a row

int64_t task_pages(const ScalarSource& source) {
  return std::clamp<int64_t>(kUnpackedBytes / (4 * kPageRows * unpacked_words(source)), 1,
                             kMostTaskPages);
}

class ScalarWorker {
 public:
  static uint64_t bytes(const ScalarSource& source, int64_t depth) {
    const int64_t rows = kPageRows * task_pages(source);
    return 4 * (unpacked_words(source) + kScalarQueries + 4) * (rows + kMostBlockRows) + 8 * depth;
  }

  ScalarWorker(const ScalarSource& source, const CodeSearch& search, ScalarBatch& batch,
               std::span<const ScalarTask> tasks)
      : source_(source),
        kernels_(*source.kernels().scalar),
        search_(search),
        batch_(batch),
        tasks_(tasks),
        most_rows_(kPageRows * task_pages(source)),
        selector_{source.lists(), search.depth},
        spare_(kMostBlockRows * (source.shape().code_bytes() / 4 + 3)),
        levels_(kScalarQueries * source.width()),
        arranged_(round_up(source.width(), kMostArranged)),
        scores_(kScalarQueries * most_rows_),
        passed_(most_rows_) {}

  void run(int64_t number) {
    search_.filter.checkpoint();
    const ScalarTask& task = tasks_[number];
    if (!find_pages(task)) return;
    upcoming_ = &tasks_[std::min<size_t>(number + 1, tasks_.size() - 1)];
    look_ahead(number);
    const bool shares =
        search_.scan == Scan::fastest ? task.pairs.size() > 1 : search_.scan == Scan::list_major;
    if (shares || !std::has_single_bit<uint32_t>(source_.shape().bits)) return scan_unpacked(task);
    for (const uint32_t pair : task.pairs) scan_alone(pair);
  }

 private:
  // A page of the task that has rows to find.
  struct ScannedPage {
    Place first;
    uint64_t allowed;
    const uint8_t* codes;
  };

  // Pages lie anywhere, and so do the tables that point to them.
  void look_ahead(size_t number) const {
    const PagedLists& lists = source_.lists();
    const auto first_of = [](const ScalarTask& task, int64_t page) {
      return Place{task.list, static_cast<uint32_t>((task.pages.start + page) * kPageRows)};
    };
    if (number + 2 < tasks_.size()) {
      const ScalarTask& later = tasks_[number + 2];
      prefetch(&lists.page(first_of(later, 0)), later.pages.count * sizeof(Page));
    }
    prefetch(source_.projected_origin(upcoming_->list), sizeof(float) * source_.width());
    const size_t page_bytes = kPageRows * lists.code_bytes();
    for (int64_t page = 0; page < upcoming_->pages.count; ++page) {
      const uint8_t* codes = lists.code(first_of(*upcoming_, page));
      __builtin_prefetch(codes);
      __builtin_prefetch(codes + page_bytes - 1);
    }
  }

  bool find_pages(const ScalarTask& task) {
    page_count_ = 0;
    allowed_ = 0;
    for (int64_t page = task.pages.start; page < task.pages.end(); ++page) {
      const Place first{task.list, static_cast<uint32_t>(page * kPageRows)};
      const uint64_t allowed = search_.filter.allowed_from(first);
      if (allowed != 0) pages_[page_count_++] = {first, allowed, source_.lists().code(first)};
      allowed_ += std::popcount(allowed);
    }
    return page_count_ != 0;
  }

  int32_t last_page_rows() const { return std::bit_width(pages_[page_count_ - 1].allowed); }

  // All its rows get scores, unless it is the last.
  ScalarRun run_of(int32_t page) const {
    const ScalarShape& shape = source_.shape();
    if (page + 1 < page_count_)
      return {pages_[page].codes, kPageRows, shape.groups(), shape.bits, pages_[page + 1].codes};
    const Place next{upcoming_->list, static_cast<uint32_t>(upcoming_->pages.start * kPageRows)};
    return {pages_[page].codes, last_page_rows(), shape.groups(), shape.bits,
            source_.lists().code(next)};
  }

  // This is bound by memory, so it fetches just the rows that it will score, a page's worth ahead.
  // The next task's first page thus starts to come before a short last page is reached.
  void scan_alone(uint32_t pair) {
    ScalarQuery query = prepare(pair, 0);
    kernels_.arrange_query(query.levels, source_.shape().groups(), source_.shape().bits,
                           arranged_.data());
    query.levels = arranged_.data();
    if (kRowsPerAllowed * allowed_ < (page_count_ - 1) * kPageRows + last_page_rows()) {
      score_sparsely(query);
      return offer(pair, scores_.data());
    }
    const auto score = [&](ScalarRun run, int32_t first, int32_t end, const uint8_t* upcoming) {
      kernels_.score_codes({run.codes + first * source_.lists().code_bytes(), end - first,
                            run.groups, run.bits, upcoming},
                           query);
      query.scores += end - first;
    };
    ScalarRun last = run_of(page_count_ - 1);
    const int32_t last_rows = round_up(last.rows, 4);
    for (int32_t page = 0; page + 1 < page_count_; ++page) {
      const ScalarRun run = run_of(page);
      const int32_t next_rows = page + 2 < page_count_ ? kPageRows : last_rows;
      score(run, 0, next_rows, run.upcoming);
      if (next_rows == kPageRows) continue;
      score(run, next_rows, kPageRows, last.upcoming);
      last.upcoming += (kPageRows - next_rows) * source_.lists().code_bytes();
    }
    score(last, 0, last_rows, last.upcoming);
    offer(pair, scores_.data());
  }

  // Only the blocks that have an allowed row get scores.
  void score_sparsely(ScalarQuery query) {
    constexpr int32_t kBlockRows = 4;
    constexpr int32_t kBlocksAhead = 8;
    std::array<int32_t, kMostTaskPages * kPageRows / kBlockRows> firsts;  // as rows of `scores_`
    int32_t count = 0;
    for (int32_t page = 0; page < page_count_; ++page) {
      for (int32_t row = 0; row < kPageRows; row += kBlockRows) {
        firsts[count] = page * kPageRows + row;
        count += (pages_[page].allowed >> row) % (1U << kBlockRows) != 0 ? 1 : 0;
      }
    }
    const size_t code_bytes = source_.lists().code_bytes();
    const auto codes_of = [&](int32_t block) {
      const int32_t first = firsts[std::min(block, count - 1)];
      return pages_[first / kPageRows].codes + first % kPageRows * code_bytes;
    };
    for (int32_t block = 0; block < std::min(count, kBlocksAhead); ++block)
      prefetch(codes_of(block), kBlockRows * code_bytes);
    const ScalarShape& shape = source_.shape();
    for (int32_t block = 0; block < count; ++block) {
      query.scores = &scores_[firsts[block]];
      kernels_.score_codes(
          {codes_of(block), kBlockRows, shape.groups(), shape.bits, codes_of(block + kBlocksAhead)},
          query);
    }
  }

  void scan_unpacked(const ScalarTask& task) {
    const int64_t page_words = kPageRows * unpacked_words(source_);
    unpacked_.resize(std::max<size_t>(unpacked_.size(), page_count_ * page_words));
    UnpackedRows rows{unpacked_.data(), 0, source_.shape().groups(), source_.shape().bits};
    for (int32_t page = 0; page < page_count_; ++page) {
      const ScalarRun run = run_of(page);
      kernels_.unpack(run, spare_.data(), &unpacked_[page * page_words]);
      rows.count += run.rows;
    }
    for_each_piece(std::ssize(task.pairs), kScalarQueries, [&](Piece piece) {
      const std::span pairs = rows_of(task.pairs, piece);
      std::array<ScalarQuery, kScalarQueries> queries;
      for (size_t i = 0; i < pairs.size(); ++i) queries[i] = prepare(pairs[i], i);
      for (int64_t i = piece.end();
           i < std::min(piece.end() + kScalarQueries, std::ssize(task.pairs)); ++i)
        fetch_query(task.pairs[i]);
      kernels_.score_unpacked(rows, queries.data(), static_cast<int32_t>(pairs.size()));
      for (size_t i = 0; i < pairs.size(); ++i) offer(pairs[i], queries[i].scores);
    });
  }

  uint32_t query_of(uint32_t pair) const {
    return pair / static_cast<uint32_t>(search_.probes.each);
  }

  // Those that probe a list lie anywhere.
  void fetch_query(uint32_t pair) const {
    const int64_t query = query_of(pair);
    prefetch(&batch_.projected[query * source_.width()], sizeof(float) * source_.width());
    prefetch(&batch_.best[query], sizeof(BestRows));
    __builtin_prefetch(&batch_.bases[pair]);
  }

  // With u a field as the kernels take it, y is 2^(7 - bits) (2 u - K), where K is 2^bits - 1, or
  // 256 at 8 bits.
  ScalarQuery prepare(uint32_t pair, size_t slot) {
    const int64_t query = query_of(pair);
    const uint32_t list = search_.probes.lists[pair];
    const float base = batch_.bases[pair];
    const bool by_product = source_.inner_product();
    const float* vector = &batch_.projected[query * source_.width()];
    const float* origin = source_.projected_origin(list);
    if (!by_product && base < kLeastShareOfCentred * batch_.from_centre[query]) {
      own_projection_.resize(source_.width());
      source_.project(search_.resources.threads, search_.queries.slice({query, 1}),
                      source_.origins().of(list), own_projection_.data());
      vector = own_projection_.data(), origin = source_.zeros();
    }
    const int32_t bits = source_.shape().bits;
    int8_t* levels = &levels_[slot * source_.width()];
    const RoundedQuery rounded =
        kernels_.round_query(vector, origin, source_.width(),
                             bits == 8 ? kernels_.most_level_beside_8_bits : INT8_MAX, levels);
    return {.levels = levels,
            .bias = rounded.sum * (bits == 8 ? 256 : (1 << bits) - 1),
            .factor = rounded.step * static_cast<float>(256 >> bits) * (by_product ? -0.5F : -1),
            .base = base,
            .length_weight = by_product ? 0.0F : 1.0F,
            .floor = by_product ? -kInfinity : 0,
            .scores = &scores_[slot * most_rows_]};
  }

  void offer(uint32_t pair, float* scores) {
    BestRows& best = batch_.best[query_of(pair)];
    const float bound = best.bound() == kInfinity ? first_bound(scores) : best.bound();
    std::array<uint64_t, kMostTaskPages> masks;
    kernels_.mask_scores(scores, page_count_, bound, masks.data());
    ScoredRow* next = passed_.data();
    for (int32_t page = 0; page < page_count_; ++page, scores += kPageRows) {
      const Place first = pages_[page].first;
      for (uint64_t mask = masks[page] & pages_[page].allowed; mask != 0; mask &= mask - 1) {
        const int row = std::countr_zero(mask);
        *next++ = {scores[row], {first.list, first.slot + row}};
      }
    }
    if (next != passed_.data()) best.offer({passed_.data(), next}, bound, selector_);
  }

  float first_bound(float* scores) {
    if (allowed_ < search_.depth) return kInfinity;
    for (int32_t page = 0; page < page_count_; ++page) {
      for (uint64_t others = ~pages_[page].allowed; others != 0; others &= others - 1)
        scores[page * kPageRows + std::countr_zero(others)] = kInfinity;
    }
    return bound_of_least(source_.kernels(), {scores, scores + page_count_ * kPageRows},
                          search_.depth, selector_.scores);
  }

  const ScalarSource& source_;
  const ScalarKernels& kernels_;
  const CodeSearch& search_;
  ScalarBatch& batch_;
  std::span<const ScalarTask> tasks_;
  int64_t most_rows_;  // of a task
  BestRows::Selector selector_;

  std::array<ScannedPage, kMostTaskPages> pages_{};
  int32_t page_count_ = 0;
  int64_t allowed_ = 0;                   // rows of those pages
  const ScalarTask* upcoming_ = nullptr;  // likely to be the next

  Uncleared<int32_t> spare_;
  Uncleared<int32_t> unpacked_;
  Uncleared<float> own_projection_;
  Uncleared<int8_t> levels_;  // [slot][width]
  Uncleared<int8_t> arranged_;
  Uncleared<float> scores_;  // [slot][page][row]
  Uncleared<ScoredRow> passed_;
};

// The tasks of a batch, in the order in which they start.
class ScalarPlan {
 public:
  ScalarPlan(const ScalarSource& source, const Probes& probes) : source_(source), costs_(source) {
    const auto pairs = static_cast<uint32_t>(probes.lists.size());
    if (pairs == probes.each) {  // a lone query need not pass over every list
      for (uint32_t pair = 0; pair < pairs; ++pair) in_order_.push_back(pair);
      for (const uint32_t& pair : in_order_) add(probes.lists[pair], {&pair, 1});
      return;
    }
    // Each pair is taken for a query of one probe, and each list for two: the nearest, and a later.
    const uint32_t lists = source.lists().count();
    Probes keys{1, probes.lists};
    for (uint32_t& key : keys.lists) key += lists;
    for (uint32_t pair = 0; pair < pairs; pair += probes.each) keys.lists[pair] -= lists;
    by_key_.emplace(keys, 2 * lists);
    for (uint32_t key = 0; key < 2 * lists; ++key) add(key % lists, by_key_->to(key));
  }

  std::span<const ScalarTask> tasks() const { return tasks_; }
  double cycles() const { return cycles_; }

 private:
  void add(uint32_t list, std::span<const uint32_t> pairs) {
    const int64_t rows = source_.lists().size(list);
    const int64_t pages = ceil_div(rows, kPageRows);
    const int64_t parts = pairs.empty() ? 0 : ceil_div(pages, task_pages(source_));
    for (int64_t part = 0; part < parts; ++part) {
      for_each_piece(std::ssize(pairs), kMostTaskQueries, [&](Piece piece) {
        tasks_.push_back({list, even_share(pages, parts, part), rows_of(pairs, piece)});
      });
    }
    if (parts != 0)
      cycles_ += static_cast<double>(rows) *
                 (costs_.unpacking + costs_.score * static_cast<double>(pairs.size()));
  }

  const ScalarSource& source_;
  ScalarCosts costs_;
  std::vector<uint32_t> in_order_;
  std::optional<ListQueries> by_key_;
  std::vector<ScalarTask> tasks_;
  double cycles_ = 0;
};

}  // namespace

void ScalarSource::find_best(const CodeSearch& search, const UseHits& use) const {
  const Resources& resources = search.resources;
  ScalarBatch batch(*this, search);
  const ScalarPlan plan(*this, search.probes);
  const int64_t workers =
      std::clamp<int64_t>(std::llround(plan.cycles() / kCyclesWorthSharing), 1,
                          resources.workers(ScalarWorker::bytes(*this, search.depth)));
  resources.share(std::ssize(plan.tasks()), workers,
                  [&] { return ScalarWorker(*this, search, batch, plan.tasks()); });

  const int64_t block = rows_per_block(search.depth * (shape_.dimension + 64) / 16);
  for_each_block(resources.threads, search.queries.count, block, [&](int64_t first, int64_t end) {
    BestRows::Selector selector{lists_, search.depth};
    std::vector<Hit> hits;
    for (int64_t query = first; query < end; ++query) {
      search.filter.checkpoint();
      batch.best[query].take(metric_, selector, hits);
      use(query, hits);
    }
  });
}

// Each pair has a base, a key and a place in the order.
uint64_t ScalarSource::scratch_per_query(int64_t probes) const {
  return sizeof(float) * (width() + 1 + 3 * probes);
}

double ScalarSource::scan_cycles(double queries, double probes, double list_rows) const {
  const ScalarCosts costs(*this);
  const double all_rows = std::max<double>(lists_.rows(), 1);
  const double scores = queries * std::min(all_rows, probes * list_rows);
  const double unpacked = all_rows * -std::expm1(-scores / all_rows);
  return projecting_cycles(queries) + queries * probes * costs.pair + unpacked * costs.unpacking +
         scores * costs.score;
}

}  // namespace gpuann::cpu
