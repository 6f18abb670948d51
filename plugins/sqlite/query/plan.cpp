#include "plugins/sqlite/query/plan.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

// Below the cost of any other plan, since none of them could evaluate MATCH.
constexpr double kSearchCost = 2;
constexpr int64_t kSearchRows = 10;

// SQLite checks any later constraint itself, which for MATCH or an argument it cannot do.
constexpr int64_t kMostOmitted = 16;

template <class Visit>
void visit_values(sqlite3_value* value, bool is_list, const Visit& visit) {
  if (!is_list) return visit(value);
  sqlite3_value* element = nullptr;
  int code = sqlite3_vtab_in_first(value, &element);
  for (; code == SQLITE_OK; code = sqlite3_vtab_in_next(value, &element)) visit(element);
  if (code != SQLITE_DONE) throw Error(code, sqlite3_errstr(code));
}

// Ascending. What is no integer equals no rowid.
std::vector<int64_t> read_rowids(sqlite3_value* value, Term term) {
  std::vector<int64_t> rowids;
  visit_values(value, term == Term::rowid_in, [&rowids](sqlite3_value* element) {
    if (const std::optional<int64_t> rowid = as_integer(element)) rowids.push_back(*rowid);
  });
  if (!std::ranges::is_sorted(rowids)) std::ranges::sort(rowids);
  return rowids;
}

// Takes a number and the space after it off the front.
int take_number(std::string_view& rest) {
  int number = 0;
  rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), number).ptr + 1 - rest.begin());
  return number;
}

// SQLite adds a range of texts to LIKE 'abc%'. Blobs lie above it, yet in most builds they match.
bool may_bound_pattern(const Condition& condition, sqlite3_value* value) {
  return condition.column->type == ScalarColumn::Type::blob &&
         condition.comparison == Comparison::less && sqlite3_value_type(value) == SQLITE_TEXT;
}

}  // namespace

Planner::Planner(sqlite3_index_info& info, const Classifier& classify) : info_(info) {
  for (int i = 0; i < info.nConstraint; ++i) {
    std::optional<Term> term = classify(info.aConstraint[i].iColumn, info.aConstraint[i].op);
    if (term == Term::rowid_equal && sqlite3_vtab_in(&info, i, -1) != 0) term = Term::rowid_in;
    terms_.push_back(term);
  }
}

int Planner::count(Term term) const {
  return static_cast<int>(std::count(terms_.begin(), terms_.end(), term));
}

bool Planner::has_only(std::initializer_list<Term> terms) const {
  for (size_t i = 0; i < terms_.size(); ++i) {
    const bool is_listed = std::find(terms.begin(), terms.end(), terms_[i]) != terms.end();
    if (!is_listed || info_.aConstraint[i].usable == 0) return false;
  }
  return true;
}

void Planner::take(size_t constraint, Term term, bool is_omitted) {
  if (is_omitted && std::cmp_greater_equal(constraint, kMostOmitted)) {
    refuse("a search takes at most ", kMostOmitted,
           " terms on its own columns; gather them, as in rowid NOT IN (...)");
  }
  plan_ += static_cast<char>(term);
  info_.aConstraintUsage[constraint].argvIndex = static_cast<int>(plan_.size());
  info_.aConstraintUsage[constraint].omit = is_omitted ? 1 : 0;
}

bool Planner::take_hint(Term term) {
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (terms_[i] != term || info_.aConstraint[i].usable == 0) continue;
    // Outside a search, SQLite gives the values of IN one at a time.
    take(i, term == Term::rowid_in ? Term::rowid_equal : term, false);
    return true;
  }
  return false;
}

void Planner::take_hints(Term term) {
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (terms_[i] == term && info_.aConstraint[i].usable != 0) take(i, term, false);
  }
}

void Planner::take_argument(Term term) {
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (terms_[i] == term && info_.aConstraint[i].usable != 0) return take(i, term, true);
  }
  if (count(term) != 0) is_possible_ = false;
}

void Planner::take_search() {
  for (const Term term : {Term::queries, Term::k, Term::probes, Term::rerank, Term::recall}) {
    take_argument(term);
  }
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (terms_[i] != Term::rowid_in) continue;
    if (info_.aConstraint[i].usable == 0) is_possible_ = false;
    sqlite3_vtab_in(&info_, static_cast<int>(i), 1);
    take(i, Term::rowid_in, true);
  }

  // Each one raises the cost, so that a join which SQLite is free to order searches only once.
  const int weight = 1 + take_rowid_equalities();
  info_.estimatedCost = weight * kSearchCost;
  info_.estimatedRows = weight * kSearchRows;
}

// Gives their number. See Arguments::is_filter.
int Planner::take_rowid_equalities() {
  int taken = 0;
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (terms_[i] != Term::rowid_equal || info_.aConstraint[i].usable == 0) continue;
    take(i, is_literal(i) ? Term::rowid_literal : Term::rowid_equal, false);
    ++taken;
  }
  return taken;
}

bool Planner::is_literal(size_t constraint) const {
  sqlite3_value* literal = nullptr;
  sqlite3_vtab_rhs_value(&info_, static_cast<int>(constraint), &literal);
  return literal != nullptr;
}

void Planner::take_condition(int constraint, const ScalarColumn& column, bool is_list) {
  if (is_list) sqlite3_vtab_in(&info_, constraint, 1);
  take(constraint, Term::condition, false);
  const Comparison comparison =
      is_list ? Comparison::in
              : comparison_of(info_.aConstraint[constraint].op).value_or(Comparison::equal);
  const std::string_view collation = sqlite3_vtab_collation(&info_, constraint);
  conditions_ += text(column.number, " ", static_cast<int>(comparison), " ",
                      is_literal(constraint) ? 1 : 0, " ", collation.size(), " ", collation);
}

int Planner::plan(sqlite3_vtab& table, sqlite3_index_info& info, const Classifier& classify,
                  const std::function<void(Planner&)>& choose) noexcept {
  bool is_possible = true;
  const int code = guarded(&table.zErrMsg, [&] {
    Planner planner(info, classify);
    choose(planner);
    is_possible = planner.is_possible_;
    if (!is_possible) return;
    info.idxStr = sqlite3_mprintf("%s|%s", planner.plan_.c_str(), planner.conditions_.c_str());
    info.needToFreeIdxStr = 1;
    if (info.idxStr == nullptr) throw std::bad_alloc();
  });
  return is_possible ? code : SQLITE_CONSTRAINT;
}

Arguments::Arguments(int number, const char* plan, sqlite3_value** values)
    : number_(number), plan_(plan), values_(values) {
  conditions_ = plan_.substr(plan_.find('|') + 1);
  plan_.remove_suffix(conditions_.size() + 1);
}

sqlite3_value* Arguments::operator[](Term term) const {
  const size_t position = plan_.find(static_cast<char>(term));
  return position != plan_.npos ? values_[position] : nullptr;
}

std::vector<double> Arguments::numbers(Term term) const {
  std::vector<double> numbers;
  for (size_t i = 0; i < plan_.size(); ++i) {
    if (static_cast<Term>(plan_[i]) != term) continue;
    const int type = sqlite3_value_type(values_[i]);
    if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) {
      numbers.push_back(sqlite3_value_double(values_[i]));
    }
  }
  return numbers;
}

// SQLite turns IN with one value into =, so = with a literal or a parameter filters inside the
// search. The = of a join must not, or each joined row would be among its own k nearest. Without k
// the answer is the same either way, and inside is faster.
bool Arguments::is_filter(size_t position) const {
  const auto term = static_cast<Term>(plan_[position]);
  if (term != Term::rowid_equal) return term == Term::rowid_in || term == Term::rowid_literal;
  return is_key_filter(position);
}

// Of an = on the rowid or the primary key, with no literal.
bool Arguments::is_key_filter(size_t position) const {
  return sqlite3_value_frombind(values_[position]) != 0 || (*this)[Term::k] == nullptr;
}

RowFilter Arguments::filter() const {
  RowFilter filter;
  for (size_t i = 0; i < plan_.size(); ++i) {
    if (is_filter(i)) filter.allow_only(read_rowids(values_[i], static_cast<Term>(plan_[i])));
  }
  return filter;
}

SearchOptions Arguments::search_options() const {
  SearchOptions options{.filter = filter(), .conditions = {}};
  if (sqlite3_value* k = (*this)[Term::k]) options.k = read_integer(k, "k", 0, limits().max_k);
  if (sqlite3_value* probes = (*this)[Term::probes]; is_given(probes)) {
    options.probes = static_cast<int32_t>(read_integer(probes, "probes", 1, INT32_MAX));
  }
  if (sqlite3_value* rerank = (*this)[Term::rerank]; is_given(rerank)) {
    const int64_t depth = read_integer(rerank, "rerank", 0, limits().max_k);
    options.rerank = depth == 0 ? GPUANN_OFF : static_cast<int32_t>(depth);
  }
  if (sqlite3_value* recall = (*this)[Term::recall]; is_given(recall)) {
    options.recall = read_share(recall, kRecallColumn);
    if (options.probes != 0) refuse("a search takes probes or ", kRecallColumn, ", but not both");
  }
  return options;
}

std::vector<Condition> Arguments::conditions(const Definition& table) const {
  std::vector<Condition> conditions;
  std::string_view rest = conditions_;
  for (size_t i = 0; i < plan_.size(); ++i) {
    if (static_cast<Term>(plan_[i]) != Term::condition) continue;
    const ScalarColumn& column = table.scalars.at(take_number(rest));
    const auto comparison = static_cast<Comparison>(take_number(rest));
    const bool is_literal = take_number(rest) != 0;
    const size_t length = take_number(rest);
    Condition condition{&column, comparison, std::string(rest.substr(0, length)), {}};
    rest.remove_prefix(length);
    const bool finds_key = column.use == ScalarColumn::Use::key && comparison == Comparison::equal;
    if (finds_key && !is_literal && !is_key_filter(i)) continue;
    if (may_bound_pattern(condition, values_[i])) continue;
    visit_values(values_[i], comparison == Comparison::in,
                 [&](sqlite3_value* value) { condition.values.push_back(copy_of(value)); });
    conditions.push_back(std::move(condition));
  }
  return conditions;
}

void Echoes::remember(const Arguments& arguments) {
  for (size_t i = 0; i < kTerms.size(); ++i) {
    sqlite3_value* value = arguments[kTerms[i]];
    values_[i] = value != nullptr ? as_integer(value) : std::nullopt;
  }
  sqlite3_value* recall = arguments[Term::recall];
  recall_ = is_given(recall) ? std::optional(sqlite3_value_double(recall)) : std::nullopt;
}

void Echoes::give(Term term, sqlite3_context* result) const {
  if (term == Term::recall && recall_) sqlite3_result_double(result, *recall_);
  for (size_t i = 0; i < kTerms.size(); ++i) {
    const std::optional<int64_t> value = values_[i];
    if (kTerms[i] == term && value) sqlite3_result_int64(result, *value);
  }
}

}  // namespace gpuann::sqlite
