// The shadow tables, which hold all that a table is. SQLite's journal keeps them whole.
#pragma once

#include <functional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "plugins/sqlite/storage/definition.hpp"

namespace gpuann::sqlite {

struct TableName {
  std::string schema;
  std::string table;

  bool operator<(const TableName& other) const {
    return std::tie(schema, table) < std::tie(other.schema, other.table);
  }
};

struct Info {
  int64_t identity;         // random, and fixed for the table's life
  int64_t generation;       // random, and new with each model
  int64_t trained_rows;     // the rows at the last training; 0 if there is no model
  int64_t trained_through;  // the change with which the generation began
  int64_t encoded_through;  // the last change whose row has its code; 0 if any row may lack one
};

// An entry of the log. Numbers are used again after a rollback, but the random stamps never are.
// So a stamp names one state of the table, in every process and in every copy of the file.
struct Change {
  int64_t number;
  int64_t stamp;
  int64_t rowid;  // that was written or deleted
  int64_t rows;   // in the table afterwards
};

// How many changes are worth keeping. For a reader further behind, loading costs little more.
inline int64_t changes_to_keep(int64_t rows) { return 4096 + rows / 4; }

class StoredRow;
using RowVisitor = std::function<void(const StoredRow&)>;

class Storage {
 public:
  Storage(sqlite3* db, TableName name, const Definition& definition)
      : db_(db), name_(std::move(name)), definition_(definition) {}

  static bool is_suffix(const char* suffix);

  sqlite3* db() const { return db_; }
  const TableName& name() const { return name_; }
  const Definition& definition() const { return definition_; }

  void create();
  void drop();
  void rename(const std::string& table);

  // Refuses a format that it does not know.
  Info info();

  // Each write is logged. Without a rowid, `put` chooses one as an ordinary table would.
  bool contains(int64_t rowid);
  int64_t put(std::optional<int64_t> rowid, std::span<const float> vector);
  void remove(int64_t rowid);

  // Gives a row whose one column is the vector, unless the rowid is absent.
  Query find_vector(int64_t rowid);
  // A statement of the caller's own, for the rowids from ?1 to ?2, ascending.
  Statement prepare_scan() const;

  void visit_rows(const RowVisitor& visit);
  void visit_rows_changed_after(int64_t number, const RowVisitor& visit);
  bool visit_row(int64_t rowid, const RowVisitor& visit);  // false if it is absent

  Change last_change();
  // From the last one backwards, while `visit` gives true.
  void visit_changes(const std::function<bool(const Change&)>& visit);
  void trim_log();

  // An empty index. Without a model it is a flat one.
  Index load_model(const Context& context);
  // These two start a generation, with no codes and a new log.
  void replace_model(const Index& trained);
  void discard_model();
  void put_code(int64_t rowid, uint32_t list, Bytes code);
  void mark_encoded();

  [[noreturn]] void damaged(std::string_view cause) const;

 private:
  // SQL names the shadow tables as {suffix}.
  std::string expand(std::string_view sql) const;

  // `sql` is a literal, whose address is the key of its prepared statement.
  template <class... Arguments>
  Query run(const char* sql, const Arguments&... arguments);

  template <class... Arguments>
  bool visit_results(const RowVisitor& visit, const char* sql, const Arguments&... arguments);

  void execute(const std::string& sql) const;
  void log(const Change& last, int64_t rowid, int64_t added_rows);
  Index load_trained_model(const Context& context);
  void start_generation(int64_t trained_rows);

  sqlite3* db_;
  TableName name_;
  const Definition& definition_;
  std::unordered_map<const char*, Statement> statements_;
};

// The row that a query of the storage is on. Its parts are checked as they are read.
class StoredRow {
 public:
  StoredRow(const Storage& storage, const Query& query) : storage_(storage), query_(query) {}

  int64_t rowid() const { return query_.integer(0); }
  void append_vector(std::vector<float>& vectors) const;

  bool has_code() const { return !query_.is_null(3); }
  uint32_t list() const { return static_cast<uint32_t>(query_.integer(2)); }
  void append_code(size_t code_bytes, std::vector<uint8_t>& codes) const;

 private:
  const Storage& storage_;
  const Query& query_;
};

// Rows go to the library in pieces of this many.
inline size_t piece_rows(int32_t dimension) {
  constexpr size_t kPieceBytes = 4 << 20;
  return kPieceBytes / (dimension * sizeof(float));
}

}  // namespace gpuann::sqlite
