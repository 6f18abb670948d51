#include "plugins/sqlite/storage/shadow_tables.hpp"

#include <algorithm>
#include <array>

namespace gpuann::sqlite {
namespace {

// Every format must have just these five, with `format` as the first column of info. Then any
// release can tell the format of a table, and drop it.
constexpr std::array kSuffixes = {"info", "vectors", "codes", "model", "changes"};

// Indexes are made by constraints, since those are renamed with their table.
std::string columns_of_rows(const Definition& definition) {
  std::string columns = definition.reuses_rowids ? "" : " AUTOINCREMENT";
  std::string indexes;
  for (const auto& [role, number] : stored_columns(definition)) {
    if (role == Role::vector) {
      columns += text(", vector", numbered(number), " BLOB");
      continue;
    }
    const ScalarColumn& scalar = definition.scalars[number];
    columns += text(", value", numbered(number), " ", name_of(scalar.type));
    if (!scalar.is_indexed) continue;
    indexes +=
        text(", UNIQUE(value", numbered(number), &scalar == definition.key() ? ")" : ", id)");
  }
  return text("id INTEGER PRIMARY KEY", columns, indexes);
}

// Those of the vector columns after the first.
std::string further_columns(const Definition& definition,
                            std::initializer_list<std::pair<const char*, const char*>> of_each) {
  std::string columns;
  for (int number = 1; number < std::ssize(definition.vectors); ++number) {
    for (const auto& [name, type] : of_each) columns += text(", ", name, number, " ", type);
  }
  return columns;
}

}  // namespace

std::vector<Column> stored_columns(const Definition& definition) {
  std::vector<Column> columns;
  const auto add_scalars = [&](bool is_auxiliary) {
    for (const ScalarColumn& scalar : definition.scalars) {
      if (is_auxiliary != (scalar.use == ScalarColumn::Use::auxiliary)) continue;
      columns.push_back({Role::scalar, scalar.number});
    }
  };
  add_scalars(false);
  for (int number = 0; number < std::ssize(definition.vectors); ++number) {
    columns.push_back({Role::vector, number});
  }
  add_scalars(true);
  return columns;
}

bool ShadowTables::is_suffix(const char* suffix) {
  return std::ranges::any_of(
      kSuffixes, [suffix](const char* known) { return sqlite3_stricmp(suffix, known) == 0; });
}

void ShadowTables::create(const Definition& definition) const {
  const auto create_table = [this](const char* suffix, const auto&... columns) {
    execute(expand(text("CREATE TABLE {", suffix, "}(", columns..., ")")));
  };
  create_table("info",
               "format INTEGER, identity INTEGER, generation INTEGER, trained_rows INTEGER, "
               "trained_through INTEGER, encoded_through INTEGER, probes INTEGER, "
               "rerank_factor INTEGER",
               further_columns(definition, {{"generation", "INTEGER"},
                                            {"trained_rows", "INTEGER"},
                                            {"trained_through", "INTEGER"},
                                            {"encoded_through", "INTEGER"}}));
  create_table("vectors", columns_of_rows(definition));
  create_table("codes", "id INTEGER PRIMARY KEY, list INTEGER, code BLOB",
               further_columns(definition, {{"list", "INTEGER"}, {"code", "BLOB"}}));
  create_table("model", "number INTEGER PRIMARY KEY, piece BLOB");
  create_table("changes",
               "number INTEGER PRIMARY KEY, stamp INTEGER, id INTEGER, row_count INTEGER");
}

void ShadowTables::drop() const {
  for (const char* suffix : kSuffixes) execute(expand(text("DROP TABLE IF EXISTS {", suffix, "}")));
}

void ShadowTables::rename(const std::string& table) const {
  for (const char* suffix : kSuffixes) {
    execute(text(expand(text("ALTER TABLE {", suffix, "} RENAME TO ")),
                 in_quotes(text(table, "_", suffix))));
  }
}

// A shadow table that was made a view of its own virtual table would recurse without end.
Statement ShadowTables::prepare(std::string_view sql, int column, std::string_view tail) const {
  return {db_, text(expand(sql, column), tail), SQLITE_PREPARE_PERSISTENT | SQLITE_PREPARE_NO_VTAB};
}

std::string ShadowTables::expand(std::string_view sql, int column) const {
  std::string expanded;
  expanded.reserve(2 * sql.size());
  for (size_t at = 0; at < sql.size(); ++at) {
    if (sql[at] == '{') {
      const size_t close = sql.find('}', at);
      const std::string table = text(name_.table, "_", sql.substr(at + 1, close - at - 1));
      expanded += text(in_quotes(name_.schema), ".", in_quotes(table));
      at = close;
    } else if (sql[at] == '#') {
      expanded += numbered(column);
    } else {
      expanded += sql[at];
    }
  }
  return expanded;
}

void ShadowTables::execute(const std::string& sql) const { Statement(db_, sql).run().step(); }

}  // namespace gpuann::sqlite
