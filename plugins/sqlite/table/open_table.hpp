// How a function reaches the table that its argument names.
#pragma once

#include "plugins/sqlite/table/table.hpp"

namespace gpuann::sqlite {

// Finds a table by its name, as SQL would, and keeps it and its snapshot open.
class OpenTable {
 public:
  // The table tells where it is when its column `distance` is compared with a Table** of this type.
  static constexpr const char* kPointerType = "gpuann_table";

  // `schema` may be null.
  OpenTable(sqlite3* db, sqlite3_value* name, sqlite3_value* schema);
  OpenTable(const OpenTable&) = delete;

  Table* operator->() const { return table_; }

  // The number of the vector column with this name. Null means the first.
  int vector_column(sqlite3_value* name) const;

 private:
  Table* table_ = nullptr;
  Statement statement_;
  Query query_;
};

}  // namespace gpuann::sqlite
