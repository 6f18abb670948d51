// What CREATE VIRTUAL TABLE says of a table.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "plugins/sqlite/base/library.hpp"

namespace gpuann::sqlite {

enum class Column { rowid, vector, distance, k, probes, rerank, command };

struct Definition {
  // Reads the arguments between the parentheses.
  explicit Definition(std::span<const char* const> arguments);

  // The CREATE TABLE statement that tells SQLite the columns.
  std::string declaration() const;

  // The column at a position of the declaration. The rowid is at -1, and under its alias as well.
  Column column_at(int position) const;

  std::string vector_column;
  std::optional<std::string> rowid_alias;
  bool alias_is_first = false;
  int32_t dimension = 0;
  gpuann_index_options options = sized<gpuann_index_options>();  // with `metric` and `refine` set
};

}  // namespace gpuann::sqlite
