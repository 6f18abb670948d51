// What CREATE VIRTUAL TABLE says of a table.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "plugins/sqlite/storage/columns.hpp"

namespace gpuann::sqlite {

// Those from `distance` on are hidden.
enum class Role { rowid, vector, scalar, distance, k, probes, rerank, command, recall };

struct Column {
  Role role;
  int number = 0;  // among the vector columns, or among the scalar ones
};

// A hidden column takes its name from every query that joins the table, and release 1.0 left
// `recall` to users. So this one has the plugin's prefix.
constexpr const char* kRecallColumn = "gpuann_recall";

struct Definition {
  // Reads the arguments between the parentheses.
  explicit Definition(std::span<const char* const> arguments);

  // The CREATE TABLE statement that tells SQLite the columns.
  std::string declaration() const;

  // The column at a position of the declaration. The rowid is at -1 as well.
  Column column_at(int position) const;

  // Whether it has only a rowid and one column of floats in the library, as in release 1.0.
  bool is_plain() const;

  // The primary key, or null if the rowid is that.
  const ScalarColumn* key() const;

  std::string rowid_column = "rowid";
  bool reuses_rowids = true;  // or else it has AUTOINCREMENT
  std::vector<VectorColumn> vectors;
  std::vector<ScalarColumn> scalars;
  std::vector<int> attributes;  // the numbers of the scalar columns that are those
  std::vector<Column> shown;    // in the order of SELECT *

  // Why the arguments cannot be read; empty if they can. A later release may have written them, and
  // SQLite can neither drop such a table nor check its database unless it has columns. So it gets
  // the names that the arguments seem to give, and nothing else here counts.
  std::string fault;
  std::vector<std::string> seeming_columns;
};

}  // namespace gpuann::sqlite
