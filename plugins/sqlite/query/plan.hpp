// How the terms of a query get from SQLite's planner to a cursor.
#pragma once

#include <array>
#include <string>

#include "plugins/sqlite/cache/row_index.hpp"

namespace gpuann::sqlite {

// A plan is a string of these, one for each value that the cursor is given. After a | it says
// what each condition is.
enum class Term : char {
  queries = 'q',
  k = 'k',
  probes = 'p',
  rerank = 'r',
  recall = 'e',
  rowid_in = 'i',
  rowid_equal = '=',
  rowid_literal = 'c',  // rowid_equal in a search, with its value written in the statement
  rowid_from = '>',
  rowid_to = '<',
  distance_above = 'a',
  distance_from = 'f',
  distance_to = 't',
  condition = 'w',  // on a scalar column
  limit = 'l',
  offset = 'o',
  table = 'n',
  schema = 's',
  column = 'v',
  reveal = '!',  // see OpenTable
};

// What ORDER BY asks of the rowids: of all in a scan, and in a search of those at one distance.
enum class RowidOrder { any, ascending, descending };

// The plan's number.
inline int plan_number(int vector_column, RowidOrder order) {
  return vector_column << 2 | static_cast<int>(order);
}

// Chooses terms in xBestIndex.
class Planner {
 public:
  // Says what a constraint, of a column and an operator, is to the plan.
  using Classifier = std::function<std::optional<Term>(int column, int operation)>;

  int count(Term term) const;  // usable or not

  // Whether every constraint is usable, and is one of these.
  bool has_only(std::initializer_list<Term> terms) const;

  // Takes the first usable term of a kind, if there is one. SQLite still checks it on each row.
  bool take_hint(Term term);
  void take_hints(Term term);  // likewise, but all of them

  // Takes the first term of a kind, which the plan cannot do without if the query has one.
  void take_argument(Term term);

  // Takes the terms of every search, and prices the plan.
  void take_search();

  // Takes a constraint that is a Term::condition, with all the values of its IN if `is_list`.
  // SQLite still checks it on each row.
  void take_condition(int constraint, const ScalarColumn& column, bool is_list);

  // Makes SQLite look for another plan.
  void give_up() { is_possible_ = false; }

  // Lets `choose` make a plan, and gives the result of xBestIndex.
  static int plan(sqlite3_vtab& table, sqlite3_index_info& info, const Classifier& classify,
                  const std::function<void(Planner&)>& choose) noexcept;

 private:
  Planner(sqlite3_index_info& info, const Classifier& classify);

  void take(size_t constraint, Term term, bool is_omitted);
  int take_rowid_equalities();
  bool is_literal(size_t constraint) const;

  sqlite3_index_info& info_;
  std::vector<std::optional<Term>> terms_;  // by constraint
  std::string plan_;
  std::string conditions_;
  bool is_possible_ = true;
};

// The terms' values in xFilter.
class Arguments {
 public:
  Arguments(int number, const char* plan, sqlite3_value** values);

  RowidOrder order() const { return static_cast<RowidOrder>(number_ & 3); }
  int vector_column() const { return number_ >> 2; }

  // Null if the plan lacks the term.
  sqlite3_value* operator[](Term term) const;

  // The values of all the terms of a kind. One that is no number is left to SQLite, and is absent.
  std::vector<double> numbers(Term term) const;

  // `k` is left 0 if it is not given.
  SearchOptions search_options() const;

  std::vector<Condition> conditions(const Definition& table) const;

 private:
  bool is_filter(size_t position) const;
  bool is_key_filter(size_t position) const;
  RowFilter filter() const;

  int number_;
  std::string_view plan_;
  std::string_view conditions_;
  sqlite3_value** values_;
};

// The hidden columns k, probes, rerank and gpuann_recall show what the query set them to.
class Echoes {
 public:
  void remember(const Arguments& arguments);
  void give(Term term, sqlite3_context* result) const;

 private:
  static constexpr std::array kTerms = {Term::k, Term::probes, Term::rerank};

  std::array<std::optional<int64_t>, kTerms.size()> values_;
  std::optional<double> recall_;
};

}  // namespace gpuann::sqlite
