// The ordinary tables in which a gpuann table is kept, and the SQL that is run on them.
#pragma once

#include <map>
#include <tuple>

#include "plugins/sqlite/storage/definition.hpp"

namespace gpuann::sqlite {

struct TableName {
  std::string schema;
  std::string table;

  bool operator<(const TableName& other) const {
    return std::tie(schema, table) < std::tie(other.schema, other.table);
  }
};

// What follows a name in the shadow tables, for the vector or scalar column with this number.
inline std::string numbered(int column) { return column == 0 ? "" : std::to_string(column); }

// The columns of {vectors} after the id. Reaching one reads those before it, so the short come
// first.
std::vector<Column> stored_columns(const Definition& definition);

// SQL names them as {suffix}. A # in it stands for `numbered(column)`.
class ShadowTables {
 public:
  ShadowTables(sqlite3* db, TableName name) : db_(db), name_(std::move(name)) {}

  static bool is_suffix(const char* suffix);

  sqlite3* db() const { return db_; }
  const TableName& name() const { return name_; }

  void create(const Definition& definition) const;
  void drop() const;
  // SQLite connects anew under the new name, so this object keeps the old one.
  void rename(const std::string& table) const;

  // `tail` is appended as it is, and so may hold a user's names, in quotes.
  Statement prepare(std::string_view sql, int column = 0, std::string_view tail = {}) const;

  // The address of `sql` is the key of its prepared statement, so it must never hold another.
  template <class... Arguments>
  Query run_for(int column, const char* sql, const Arguments&... arguments) {
    const std::pair key(sql, column);
    auto found = statements_.find(key);
    if (found == statements_.end()) found = statements_.emplace(key, prepare(sql, column)).first;
    return found->second.run(arguments...);
  }

  template <class... Arguments>
  Query run(const char* sql, const Arguments&... arguments) {
    return run_for(0, sql, arguments...);
  }

 private:
  std::string expand(std::string_view sql, int column = 0) const;
  void execute(const std::string& sql) const;

  sqlite3* db_;
  TableName name_;
  std::map<std::pair<const char*, int>, Statement> statements_;
};

}  // namespace gpuann::sqlite
