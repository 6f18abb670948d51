// What a table keeps in its shadow tables, which is all that it is: its rows, and the log of their
// changes. VectorStorage has what belongs to each vector column.
#pragma once

#include <functional>

#include "plugins/sqlite/storage/shadow_tables.hpp"

namespace gpuann::sqlite {

// Of a vector column.
struct Info {
  int32_t kind;             // GPUANN_KIND_*: that of the models that it trains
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

// A random number that is never drawn again.
int64_t new_stamp();

class Storage {
 public:
  Storage(sqlite3* db, TableName name, const Definition& definition);

  ShadowTables& tables() { return tables_; }
  sqlite3* db() const { return tables_.db(); }
  const TableName& name() const { return tables_.name(); }
  const Definition& definition() const { return definition_; }

  void create();

  // Whether a later release made the table. Then it can only be dropped.
  bool is_newer();
  // These two refuse such a table. Its identity is random, and fixed for its life.
  int64_t identity();
  Info info(int vector_column);

  // Comes before a transaction's first write.
  void lock();

  bool contains(int64_t rowid);
  // The rowid of the row that has this primary key, in a table that has one.
  std::optional<int64_t> find_key(sqlite3_value* key);
  // For an integer key beside the rowid: the number after every key, and every rowid ever used.
  OwnedValue next_key();
  // Gives a row whose one column is the value, unless the rowid is absent.
  Query find_value(Column column, int64_t rowid);
  // A statement of the caller's own, for the rowids between its first two arguments, in order.
  // `terms` are more of its WHERE, each after an AND.
  Statement prepare_scan(bool descends, std::string_view terms = {}) const;

  // Each write is logged. Without a rowid, `put` chooses one as an ordinary table would. It
  // replaces any rows that have the rowid or the key.
  int64_t put(std::optional<int64_t> rowid, std::span<const Blob> vectors,
              std::span<sqlite3_value* const> scalars);
  void remove(int64_t rowid);

  Change log(const Change& last, int64_t rowid, int64_t added_rows);
  Change last_change();
  // From the last one backwards, while `visit` gives true.
  void visit_changes(const std::function<bool(const Change&)>& visit);
  // Keeps so many changes before the last, and any whose rows have yet to be encoded.
  void trim_log(int64_t kept);

  [[noreturn]] void damaged(std::string_view cause) const;

 private:
  Query read_info();

  ShadowTables tables_;
  const Definition& definition_;
  std::vector<Column> stored_columns_;
  std::string put_sql_;
};

}  // namespace gpuann::sqlite
