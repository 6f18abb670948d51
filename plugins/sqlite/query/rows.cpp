#include "plugins/sqlite/query/rows.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A pass over the rows costs much the same whether it keeps one or this many.
constexpr int64_t kFirstRound = 512;
constexpr int64_t kRoundGrowth = 16;

// Ranking this many listed rows takes about as long as a round.
constexpr int64_t kMostRankedAtOnce = 4096;

// By which k grows while a lower bound on the distance leaves too few rows.
constexpr int64_t kPagingGrowth = 4;

double least_distance(const Arguments& arguments) {
  double least = -kInfinity;
  for (const double from : arguments.numbers(Term::distance_from)) least = std::max(least, from);
  for (const double above : arguments.numbers(Term::distance_above)) {
    least = std::max(least, std::nextafter(above, kInfinity));
  }
  return least;
}

double most_distance(const Arguments& arguments) {
  double most = kInfinity;
  for (const double to : arguments.numbers(Term::distance_to)) most = std::min(most, to);
  return most;
}

int64_t bound(sqlite3_value* value, int64_t otherwise) {
  return value != nullptr ? as_integer(value).value_or(otherwise) : otherwise;
}

// The LIMIT, if the index can serve it. Under an OFFSET it cannot: each row that it missed among
// those skipped would push a right one out of the answer.
std::optional<int64_t> plain_limit(const Arguments& arguments) {
  const int64_t limit = bound(arguments[Term::limit], 0);
  if (limit <= 0 || limit > limits().max_k || bound(arguments[Term::offset], 0) > 0) return {};
  return limit;
}

// SQLite takes '07' for a 7 that comes from a numeric column or a CAST, and for no other. It does
// not say which a value is, so only it can test such a term.
bool may_compare_as_numbers(const Condition& condition) {
  const bool is_pattern =
      condition.comparison >= Comparison::like && condition.comparison <= Comparison::regexp;
  return condition.column->type == ScalarColumn::Type::text && !is_pattern &&
         std::ranges::any_of(condition.values, [](const OwnedValue& value) {
           return sqlite3_value_type(value.get()) <= SQLITE_FLOAT;
         });
}

bool lists_partitions(const Condition& condition) {
  return condition.column->use == ScalarColumn::Use::partition && condition.values.size() > 1;
}

}  // namespace

void Scan::start(const Arguments& arguments) {
  if (arguments[Term::k] != nullptr) refuse("k needs MATCH on the vector column beside it");
  query_.reset();
  const std::vector<Condition> conditions = arguments.conditions(storage_.definition());
  SqlTerms terms;
  for (const Condition& condition : conditions) {
    if (!may_compare_as_numbers(condition)) terms.add(condition, condition.values);
  }
  std::pair shape(arguments.order(), std::move(terms.sql));
  if (!statement_ || shape != shape_) {
    statement_ = storage_.prepare_scan(shape.first == RowidOrder::descending, shape.second);
    shape_ = std::move(shape);
  }

  int64_t first = bound(arguments[Term::rowid_from], INT64_MIN);
  int64_t last = bound(arguments[Term::rowid_to], INT64_MAX);
  if (sqlite3_value* equal = arguments[Term::rowid_equal]) {
    const std::optional<int64_t> rowid = as_integer(equal);
    if (!rowid) return;
    first = last = *rowid;
  }
  query_ = statement_->run(first, last, terms.arguments);
}

std::optional<int64_t> Scan::next() {
  if (query_ && query_->step()) return query_->integer(0);
  return std::nullopt;
}

Neighbours::Neighbours(Table& table, const Arguments& arguments)
    : Neighbours(table, arguments, arguments.conditions(table.definition())) {}

Neighbours::Neighbours(Table& table, const Arguments& arguments, std::vector<Condition> conditions)
    : table_(table),
      column_(arguments.vector_column()),
      query_(
          read_vector(arguments[Term::queries], table.definition().vectors[column_], "the query")),
      options_(arguments.search_options()),
      order_(arguments.order()),
      least_distance_(least_distance(arguments)),
      most_distance_(most_distance(arguments)),
      reached_(-kInfinity) {
  if (arguments[Term::k] == nullptr) {
    std::erase_if(conditions, may_compare_as_numbers);
  } else if (const auto unclear = std::ranges::find_if(conditions, may_compare_as_numbers);
             unclear != conditions.end()) {
    refuse("the text column ", in_quotes(unclear->column->name), " is compared with a number, ",
           "and beside k a search cannot tell whether '07' equals 7; give the value as text, or ",
           "use LIMIT in place of k");
  } else if (const auto list = std::ranges::find_if(conditions, lists_partitions);
             list != conditions.end()) {
    search_partitions(arguments, conditions, *list);
    return;
  }
  table.restrict_search(column_, std::move(conditions), options_);
  if (arguments[Term::k] != nullptr) {
    most_rows_ = options_.k;
    search_index_for_k();
  } else if (const std::optional<int64_t> limit = plain_limit(arguments)) {
    search_index_for_limit(*limit);
  }
}

std::optional<Hit> Neighbours::next() {
  if (most_rows_ == 0) return std::nullopt;
  while (given_ == ready_) {
    if (is_exhausted_) return std::nullopt;
    search_exactly();
  }
  --most_rows_;
  reached_ = queue_[given_].distance;
  return queue_[given_++];
}

// `list` is one of the conditions. Two of its values may be equal under its collation or affinity.
void Neighbours::search_partitions(const Arguments& arguments, std::vector<Condition>& conditions,
                                   Condition& list) {
  std::vector<OwnedValue> values = std::exchange(list.values, {});
  list.values.resize(1);
  for (OwnedValue& value : values) {
    list.values[0] = std::move(value);
    std::vector<Condition> copies;
    std::ranges::transform(conditions, std::back_inserter(copies), &Condition::copy);
    Neighbours partition(table_, arguments, std::move(copies));
    while (const std::optional<Hit> hit = partition.next()) found_.push_back(*hit);
  }
  std::ranges::sort(found_, {}, &Hit::rowid);
  const auto is_same = [](const Hit& one, const Hit& other) { return one.rowid == other.rowid; };
  found_.erase(std::unique(found_.begin(), found_.end(), is_same), found_.end());
  std::ranges::sort(found_, {}, [](const Hit& hit) { return std::pair(hit.distance, hit.rowid); });
  is_exhausted_ = true;
  queue_found();
}

// One search gives all k, unless a lower bound on the distance turns some away. If even the largest
// search leaves too few, the rows are left to the exact rounds.
void Neighbours::search_index_for_k() {
  for (; options_.k <= limits().max_k; options_.k *= kPagingGrowth) {
    found_ = table_.search(column_, query_, options_);
    const auto first = std::ranges::lower_bound(found_, least_distance_, {}, &Hit::distance);
    is_exhausted_ = found_.end() - first >= most_rows_ || std::ssize(found_) < options_.k;
    if (is_exhausted_) return queue_found();
  }
  found_.clear();
}

// If an upper bound on the distance cuts the rows short, those that the index missed could have
// made up the number. So its answer is then discarded.
void Neighbours::search_index_for_limit(int64_t limit) {
  options_.k = limit;
  found_ = table_.search(column_, query_, options_);
  is_exhausted_ = std::ssize(found_) < limit;
  if (is_exhausted_ || found_.back().distance < most_distance_) return queue_found();
  found_.clear();
}

// Each round is a search of its own, because between rounds other connections may bring the shared
// index to other states of the table. A gpuann_cursor would see those.
void Neighbours::search_exactly() {
  exclude_found();
  options_.k = next_round_size();
  options_.is_exact = true;
  const bool skips_passed_rows = could_find_passed_rows();
  found_ = table_.search(column_, query_, options_);
  is_exhausted_ = std::ssize(found_) < options_.k || found_.back().distance > most_distance_;
  for (Hit& hit : found_) {
    if (!skips_passed_rows) hit.distance = std::max(hit.distance, reached_);
  }
  queue_found();
}

// A round that takes every listed row asks for one more, and so shows that it is the last.
int64_t Neighbours::next_round_size() const {
  const int64_t listed = std::ssize(options_.filter.rowids);
  if (options_.filter.allows && listed <= kMostRankedAtOnce) return listed + 1;
  return options_.is_exact ? std::min(options_.k * kRoundGrowth, limits().max_k) : kFirstRound;
}

// Whether a row that is nearer than one already given lies behind the cursor: it was written there
// since the last round, or the index missed it and SQLite has read past its LIMIT after all.
// Otherwise it differs only by rounding, or by being coded anew, and must not be lost.
bool Neighbours::could_find_passed_rows() {
  Storage& storage = table_.storage();
  const Version now{storage.info(column_).generation, storage.last_change().stamp};
  const std::optional<Version> last = std::exchange(version_, now);
  if (!last) return true;
  const bool has_coded_distances =
      table_.definition().vectors[column_].options.refine == GPUANN_OFF;
  return last->stamp != now.stamp && !(has_coded_distances && last->generation != now.generation);
}

void Neighbours::queue_found() {
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<ptrdiff_t>(given_));
  given_ = 0;
  const double least = std::max(least_distance_, reached_);
  std::ranges::copy_if(found_, std::back_inserter(queue_),
                       [least](const Hit& hit) { return hit.distance >= least; });
  ready_ = queue_.size();
  if (order_ == RowidOrder::any || queue_.empty()) return;

  // The complement reverses the order of all int64_t, which negation does not.
  std::ranges::sort(queue_, {}, [this](const Hit& hit) {
    return std::pair(hit.distance, order_ == RowidOrder::ascending ? hit.rowid : ~hit.rowid);
  });
  if (is_exhausted_) return;
  const auto ties = std::ranges::lower_bound(queue_, queue_.back().distance, {}, &Hit::distance);
  ready_ = ties - queue_.begin();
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
