#include "src/neighbours/cursor.hpp"

#include <algorithm>
#include <utility>

#include "src/index/search_settings.hpp"
#include "src/search/hits.hpp"

namespace gpuann {
namespace {

constexpr int64_t kFewestRowsInRound = 16;

// A round that is full takes the rows to this many times as many, and doubles the probes.
constexpr int64_t kRowGrowth = 4;

// One that falls short has emptied its lists, and widens the probes by this factor.
constexpr int32_t kWideningWhenShort = 8;

}  // namespace

Cursor::Cursor(std::shared_ptr<const Index> index, const Rows& query, SearchOptions options,
               Call& call)
    : index_(std::move(index)),
      query_(query.bytes()),
      options_(std::move(options)),
      deepening_({query_.data(), query.type, query.dimension, 1}, index_->context()->host_meter()) {
  index_->context()->download(query_.data(), query.data, query_.size(), call);
  const View view(*index_, call);
  check_search_options(view.settings(), options_.given);
  metric_ = metric_of(view.settings());
}

int64_t Cursor::next(const Results& results, Call& call) {
  const auto ready = [&] { return deepening_.found().subspan(given_); };
  while (!exhausted_ && std::ssize(ready()) < results.k) {
    call.report(kSearchTask, std::ssize(ready()), results.k);
    fetch(results.k - std::ssize(ready()), call);
  }
  const int64_t count = std::min(results.k, std::ssize(ready()));
  Hits hits(1, results.k, metric_);
  for (const Neighbour& each : ready().first(count)) hits.append(0, each.id, each.distance);
  call.report(kSearchTask, results.k, results.k);
  hits.upload(*index_->context(), results, call);
  given_ += count;
  return count;
}

void Cursor::fetch(int64_t wanted, Call& call) {
  const View view(*index_, call);
  const int32_t lists = view.table() != nullptr ? view.table()->model()->lists() : 1;
  const int64_t growth = (kRowGrowth - 1) * std::ssize(deepening_.found());
  wanted = std::min(kMaxK, std::max({wanted, growth, kFewestRowsInRound}));

  const bool full = deepening_.deepen(view, options_, wanted, call);
  sort_neighbours(deepening_.found().subspan(given_), metric_);
  exhausted_ = !full && options_.widening >= lists;
  options_.widening = std::min(kMaxLists, options_.widening * (full ? 2 : kWideningWhenShort));
}

}  // namespace gpuann
