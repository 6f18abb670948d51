// A query's terms on scalar columns, and SQL that has SQLite test them on the shadow table. Its
// columns have the types of the virtual table's, so they compare alike.
#pragma once

#include "plugins/sqlite/storage/storage.hpp"

namespace gpuann::sqlite {

enum class Comparison {
  equal,
  not_equal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  is,
  is_not,
  like,
  glob,
  regexp,
  in
};

// Absent for a SQLITE_INDEX_CONSTRAINT_* that is none. IN comes as `equal`.
std::optional<Comparison> comparison_of(int operation);

struct Condition {
  Condition copy() const;

  const ScalarColumn* column;
  Comparison comparison;
  std::string collation;
  std::vector<OwnedValue> values;  // one, but for `in`
};

// Terms of a WHERE, each after an AND, and their arguments.
struct SqlTerms {
  // The condition must outlive this.
  void add(const Condition& condition, std::span<const OwnedValue> values);

  std::string sql;
  std::vector<Binding> arguments;
};

// The rowids of the rows that meet them all, ascending.
std::vector<int64_t> select_rowids(Storage& storage, std::span<const Condition> conditions);

}  // namespace gpuann::sqlite
