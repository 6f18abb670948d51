// What the shadow tables keep for one vector column: its vectors, its model and their codes.
#pragma once

#include "plugins/sqlite/storage/storage.hpp"
#include "plugins/sqlite/storage/stored_row.hpp"

namespace gpuann::sqlite {

class VectorStorage {
 public:
  VectorStorage(Storage& table, int number);
  VectorStorage(const VectorStorage&) = delete;

  Storage& table() const { return table_; }
  int number() const { return number_; }
  const VectorColumn& column() const { return table_.definition().vectors[number_]; }
  Info info() { return table_.info(number_); }

  // These two give the rows with their attributes.
  void visit_rows(const RowVisitor& visit);
  bool visit_row(int64_t rowid, const RowVisitor& visit);  // false if it is absent

  void visit_rows_changed_after(int64_t change, const RowVisitor& visit);
  // The first few whose codes do not name their model.
  void visit_untagged_rows(int64_t most, const RowVisitor& visit);

  // An empty index. Without a model it is a flat one.
  Index load_model(const Context& context);
  // These two start a generation, with no codes.
  void replace_model(const Index& trained);
  void discard_model();
  void put_code(int64_t rowid, uint32_t tag, uint32_t list, Bytes code);
  // Of the code with the lowest rowid, if there are any.
  std::optional<uint32_t> first_tag();
  void mark_encoded();

  [[noreturn]] void damaged(std::string_view cause) const { table_.damaged(cause); }

 private:
  template <class... Arguments>
  Query run(const char* sql, const Arguments&... arguments) {
    return table_.tables().run_for(number_, sql, arguments...);
  }

  template <class... Arguments>
  bool visit_results(const RowVisitor& visit, const char* sql, const Arguments&... arguments);

  int64_t first_piece() const;
  std::vector<std::byte> read_model();
  Index load_trained_model(const Context& context);
  void start_generation(int64_t kept_pieces, int64_t trained_rows);

  Storage& table_;
  int number_;
  std::string rows_sql_;
  std::string row_sql_;
};

// Rows go to the library in pieces of this many.
inline size_t piece_rows(int32_t dimension) {
  constexpr size_t kPieceBytes = 4 << 20;
  return kPieceBytes / (dimension * sizeof(float));
}

}  // namespace gpuann::sqlite
