#include "plugins/sqlite/storage/stored_row.hpp"

#include <utility>

#include "plugins/common/vectors.h"
#include "plugins/sqlite/storage/vector_storage.hpp"

namespace gpuann::sqlite {

Bytes StoredRow::sized_vector() const {
  const Bytes bytes = query_.blob(1);
  if (bytes.size() != storage_.column().bytes()) {
    storage_.damaged(text("the vector of row ", rowid(), " has ", bytes.size(), " bytes"));
  }
  return bytes;
}

void StoredRow::append_vector(std::vector<float>& vectors) const {
  const VectorColumn& column = storage_.column();
  append_floats(column.element, sized_vector(), vectors);
  const float* vector = std::span(vectors).last(column.dimension).data();
  const auto fault = plugin_check_vector(column.options.metric, vector, column.dimension);
  if (fault != PLUGIN_VECTOR_GOOD) {
    storage_.damaged(text("the vector of row ", rowid(), " ", plugin_describe_fault(fault)));
  }
}

Bytes StoredRow::vector() const {
  if (storage_.column().element == Element::float32) {
    std::vector<float> checked;
    append_vector(checked);
  }
  return sized_vector();
}

sqlite3_value* StoredRow::attribute(const ScalarColumn& column) const {
  constexpr int kFirstAttribute = 4;
  sqlite3_value* value = query_.value(kFirstAttribute + column.attribute.value_or(0));
  int type = SQLITE_INTEGER;
  if (column.type == ScalarColumn::Type::real) type = SQLITE_FLOAT;
  if (column.type == ScalarColumn::Type::text) type = SQLITE_TEXT;
  if (is_given(value) && sqlite3_value_type(value) != type) {
    storage_.damaged(text("the ", in_quotes(column.name), " of row ", rowid(), " is not ",
                          name_of(column.type)));
  }
  return value;
}

void StoredRow::check_code(size_t code_bytes, int32_t lists) const {
  const Bytes bytes = query_.blob(3);
  if (bytes.size() != code_bytes || bytes.empty()) {
    storage_.damaged(text("the code of row ", rowid(), " has ", bytes.size(), " bytes"));
  }
  if (std::cmp_greater_equal(list(), lists)) {
    storage_.damaged(text("row ", rowid(), " is in list ", list()));
  }
}

void StoredRow::append_code(std::vector<uint8_t>& codes) const {
  append_numbers(query_.blob(3), codes);
}

}  // namespace gpuann::sqlite
