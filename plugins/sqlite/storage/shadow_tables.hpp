// The ordinary tables in which a gpuann table is kept, and the SQL that is run on them.
#pragma once

#include <tuple>
#include <unordered_map>

#include "plugins/sqlite/base/statement.hpp"

namespace gpuann::sqlite {

struct TableName {
  std::string schema;
  std::string table;

  bool operator<(const TableName& other) const {
    return std::tie(schema, table) < std::tie(other.schema, other.table);
  }
};

// SQL names them as {suffix}.
class ShadowTables {
 public:
  ShadowTables(sqlite3* db, TableName name) : db_(db), name_(std::move(name)) {}

  static bool is_suffix(const char* suffix);

  sqlite3* db() const { return db_; }
  const TableName& name() const { return name_; }

  void create() const;
  void drop() const;
  // SQLite connects anew under the new name, so this object keeps the old one.
  void rename(const std::string& table) const;

  Statement prepare(std::string_view sql) const;

  // `sql` is a literal, whose address is the key of its prepared statement.
  template <class... Arguments>
  Query run(const char* sql, const Arguments&... arguments) {
    auto found = statements_.find(sql);
    if (found == statements_.end()) found = statements_.emplace(sql, prepare(sql)).first;
    return found->second.run(arguments...);
  }

 private:
  std::string expand(std::string_view sql) const;
  void execute(const std::string& sql) const;

  sqlite3* db_;
  TableName name_;
  std::unordered_map<const char*, Statement> statements_;
};

}  // namespace gpuann::sqlite
