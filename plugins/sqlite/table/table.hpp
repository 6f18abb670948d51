// A gpuann table, as one connection sees it.
#pragma once

#include <deque>

#include "plugins/sqlite/cache/connection.hpp"
#include "plugins/sqlite/table/new_row.hpp"

namespace gpuann::sqlite {

class Table : public sqlite3_vtab {
 public:
  // `arguments` are those of xCreate.
  Table(sqlite3* db, SharedConnection connection, std::span<const char* const> arguments);
  Table(const Table&) = delete;
  ~Table();

  const Definition& definition() const { return definition_; }
  Storage& storage() { return storage_; }
  std::deque<VectorStorage>& vector_storages() { return vectors_; }

  void create();
  void drop();
  void rename(const std::string& name);

  // Inserts, updates or deletes a row, as the `values` of xUpdate say. Gives the row's rowid.
  int64_t write(std::span<sqlite3_value*> values);
  void prepare_commit();
  void end_transaction() { written_identity_.reset(); }

  // Has searches of a vector column with these options find only rows that meet the conditions.
  void restrict_search(int column, std::vector<Condition> conditions, SearchOptions& options);
  std::vector<Hit> search(int column, Bytes queries, const SearchOptions& options);

  // A JSON object.
  std::string describe(int column);

 private:
  void check_unique(NewRow& row, std::optional<int64_t> old_rowid);
  void run_command(std::string_view command);
  bool still_exists();
  void keep_up_or_warn(VectorStorage& column);
  void use_index(int column, const std::function<void(const RowIndex&)>& read);

  SharedConnection connection_;
  Definition definition_;
  Storage storage_;
  std::deque<VectorStorage> vectors_;
  std::optional<int64_t> written_identity_;  // of the table, once this transaction has written it
};

}  // namespace gpuann::sqlite
