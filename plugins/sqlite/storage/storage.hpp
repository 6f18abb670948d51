// What a table keeps in its shadow tables, which is all that it is.
#pragma once

#include "plugins/sqlite/storage/definition.hpp"
#include "plugins/sqlite/storage/shadow_tables.hpp"
#include "plugins/sqlite/storage/stored_row.hpp"

namespace gpuann::sqlite {

struct Info {
  int32_t kind;             // GPUANN_KIND_*: that of the models that it trains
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

class Storage {
 public:
  Storage(sqlite3* db, TableName name, const Definition& definition)
      : tables_(db, std::move(name)), definition_(definition) {}

  const ShadowTables& tables() const { return tables_; }
  sqlite3* db() const { return tables_.db(); }
  const TableName& name() const { return tables_.name(); }
  const Definition& definition() const { return definition_; }

  void create();

  // Whether a later release made the table. Then it can only be dropped.
  bool is_newer();
  // Refuses such a table.
  Info info();

  // Comes before a transaction's first write.
  void lock();

  // Each write is logged. Without a rowid, `put` chooses one as an ordinary table would.
  bool contains(int64_t rowid);
  int64_t put(std::optional<int64_t> rowid, std::span<const float> vector);
  void remove(int64_t rowid);

  // Gives a row whose one column is the vector, unless the rowid is absent.
  Query find_vector(int64_t rowid);
  // A statement of the caller's own, for the rowids between its two arguments, in order.
  Statement prepare_scan(bool descends) const;

  void visit_rows(const RowVisitor& visit);
  void visit_rows_changed_after(int64_t number, const RowVisitor& visit);
  // The first few whose codes do not name their model.
  void visit_untagged_rows(int64_t most, const RowVisitor& visit);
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
  void put_code(int64_t rowid, uint32_t tag, uint32_t list, Bytes code);
  // Of the code with the lowest rowid, if there are any.
  std::optional<uint32_t> first_tag();
  void mark_encoded();

  [[noreturn]] void damaged(std::string_view cause) const;

 private:
  template <class... Arguments>
  bool visit_results(const RowVisitor& visit, const char* sql, const Arguments&... arguments);

  void log(const Change& last, int64_t rowid, int64_t added_rows);
  std::vector<std::byte> read_model();
  Index load_trained_model(const Context& context);
  void start_generation(int64_t trained_rows);

  ShadowTables tables_;
  const Definition& definition_;
};

// Rows go to the library in pieces of this many.
inline size_t piece_rows(int32_t dimension) {
  constexpr size_t kPieceBytes = 4 << 20;
  return kPieceBytes / (dimension * sizeof(float));
}

}  // namespace gpuann::sqlite
