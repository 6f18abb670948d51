// A row as it is read from the shadow tables, which need not be trusted.
#pragma once

#include <functional>
#include <vector>

#include "plugins/sqlite/storage/columns.hpp"

namespace gpuann::sqlite {

class VectorStorage;

// The row that a query of id, vector, list, code and perhaps the attributes is on. They are checked
// as they are read.
class StoredRow {
 public:
  StoredRow(const VectorStorage& storage, const Query& query) : storage_(storage), query_(query) {}

  int64_t rowid() const { return query_.integer(0); }
  void append_vector(std::vector<float>& vectors) const;
  Bytes vector() const;
  sqlite3_value* attribute(const ScalarColumn& column) const;

  bool has_code() const { return !query_.is_null(3); }
  uint32_t list() const { return static_cast<uint32_t>(query_.integer(2)); }
  uint32_t tag() const { return static_cast<uint32_t>(query_.integer(2) >> 32); }  // see CodeOrigin
  void check_code(size_t code_bytes, int32_t lists) const;
  void append_code(std::vector<uint8_t>& codes) const;  // once it is checked

 private:
  Bytes sized_vector() const;

  const VectorStorage& storage_;
  const Query& query_;
};

using RowVisitor = std::function<void(const StoredRow&)>;

}  // namespace gpuann::sqlite
