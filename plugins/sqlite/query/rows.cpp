#include "plugins/sqlite/query/rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The share by which two rounds may differ on the distance of equal vectors.
constexpr double kRounding = 1e-6;

// The rows of the first round, if nothing tells how many are wanted.
constexpr int64_t kFirstRound = 100;
constexpr int64_t kRoundGrowth = 4;

int64_t first_round(const Arguments& arguments) {
  const double limit = arguments.number(Term::limit).value_or(0);
  if (limit <= 0) return kFirstRound;
  const double offset = std::max(arguments.number(Term::offset).value_or(0), 0.0);
  return static_cast<int64_t>(std::min(limit + offset, static_cast<double>(limits().max_k)));
}

double least_distance(const Arguments& arguments) {
  const double above = arguments.number(Term::distance_above).value_or(-kInfinity);
  const double from = arguments.number(Term::distance_from).value_or(-kInfinity);
  return above == -kInfinity ? from : std::max(from, std::nextafter(above, kInfinity));
}

int64_t bound(sqlite3_value* value, int64_t otherwise) {
  return value != nullptr ? as_integer(value).value_or(otherwise) : otherwise;
}

}  // namespace

Scan::Scan(Storage& storage) : statement_(storage.prepare_scan()) {}

void Scan::start(const Arguments& arguments) {
  if (arguments[Term::k] != nullptr) refuse("k needs MATCH on the vector column beside it");
  query_.reset();
  if (sqlite3_value* equal = arguments[Term::rowid_equal]) {
    if (const std::optional<int64_t> rowid = as_integer(equal)) {
      query_ = statement_.run(*rowid, *rowid);
    }
    return;
  }
  query_ = statement_.run(bound(arguments[Term::rowid_from], INT64_MIN),
                          bound(arguments[Term::rowid_to], INT64_MAX));
}

std::optional<int64_t> Scan::next() {
  if (query_ && query_->step()) return query_->integer(0);
  return std::nullopt;
}

Neighbours::Neighbours(Table& table, const Arguments& arguments)
    : table_(table),
      query_(read_vector(arguments[Term::queries], table.definition(), "the query")),
      options_(arguments.search_options()),
      least_distance_(least_distance(arguments)),
      most_distance_(arguments.number(Term::distance_to).value_or(kInfinity)),
      reached_(-kInfinity) {
  if (arguments[Term::k] == nullptr) {
    options_.k = first_round(arguments);
    return;
  }
  // One round gives all k, unless a lower bound on the distance turns some away.
  const size_t k = options_.k;
  while (waiting_.size() < k && !is_exhausted_) search_further();
  std::ranges::stable_sort(waiting_, {}, &Hit::distance);
  waiting_.resize(std::min(k, waiting_.size()));
  is_exhausted_ = true;
}

std::optional<Hit> Neighbours::next() {
  while (given_ == waiting_.size()) {
    if (is_exhausted_ && late_.empty()) return std::nullopt;
    if (!waiting_.empty()) reached_ = waiting_.back().distance;
    waiting_.clear();
    given_ = 0;
    if (is_exhausted_) {
      std::ranges::stable_sort(late_, {}, &Hit::distance);
      waiting_.swap(late_);
    } else {
      search_further();
    }
  }
  return waiting_[given_++];
}

// Each round is a search of its own, because between rounds other connections may bring the shared
// index to other states of the table. A gpuann_cursor would see those.
void Neighbours::search_further() {
  if (!found_.empty()) {
    exclude_found();
    options_.k = std::min(options_.k * kRoundGrowth, limits().max_k);
    ++options_.widening;
  }
  found_ = table_.search(query_, options_);
  is_exhausted_ = std::ssize(found_) < options_.k || found_.back().distance > most_distance_;
  for (const Hit& hit : found_) {
    if (hit.distance >= least_distance_) enqueue(hit);
  }
}

// An approximate round can miss a row that a later one finds. Given at once it would break the
// order, and dropped it would be lost. So it waits for the end, which a LIMIT seldom reaches.
void Neighbours::enqueue(Hit hit) {
  if (hit.distance < reached_ - kRounding * std::abs(reached_)) return late_.push_back(hit);
  hit.distance = std::max(hit.distance, reached_);
  waiting_.push_back(hit);
}

void Neighbours::exclude_found() {
  std::vector<int64_t>& rowids = options_.filter.rowids;
  if (options_.filter.allows) {
    std::ranges::sort(found_, {}, &Hit::rowid);
    std::erase_if(rowids, [this](int64_t rowid) {
      return std::ranges::binary_search(found_, rowid, {}, &Hit::rowid);
    });
  } else {
    for (const Hit& hit : found_) rowids.push_back(hit.rowid);
  }
}

}  // namespace gpuann::sqlite
