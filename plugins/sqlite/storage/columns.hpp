// The columns that a table is declared with.
#pragma once

#include <string>

#include "plugins/sqlite/base/library.hpp"
#include "plugins/sqlite/base/vector.hpp"

namespace gpuann::sqlite {

struct VectorColumn {
  // Whether the plugin scans it, since the library lacks its metric.
  bool is_scanned() const { return options.metric < 0; }
  size_t bytes() const { return dimension * bits_of(element) / 8; }

  std::string name;
  Element element = Element::float32;
  int32_t dimension = 0;
  // `kind`, `metric`, `refine` and `attributes` are set.
  gpuann_index_options options = sized<gpuann_index_options>();
};

// Any other column but the rowid.
struct ScalarColumn {
  enum class Type { integer, real, text, boolean, blob };
  enum class Use { key, partition, metadata, auxiliary };

  std::string name;
  int number = 0;  // among the scalar columns
  Type type = Type::integer;
  Use use = Use::metadata;
  bool is_required = false;
  bool increments = false;       // has AUTOINCREMENT
  bool is_indexed = false;       // in the shadow table
  std::optional<int> attribute;  // in the library's indexes
};

// As CREATE TABLE spells it.
inline const char* name_of(ScalarColumn::Type type) {
  constexpr const char* kNames[] = {"INTEGER", "REAL", "TEXT", "BOOLEAN", "BLOB"};
  return kNames[static_cast<int>(type)];
}

}  // namespace gpuann::sqlite
