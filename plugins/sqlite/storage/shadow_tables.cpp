#include "plugins/sqlite/storage/shadow_tables.hpp"

#include <algorithm>
#include <array>

namespace gpuann::sqlite {
namespace {

struct ShadowTable {
  const char* suffix;
  const char* columns;
};

// Every format must have just these five, with `format` as the first column of info. Then any
// release can tell the format of a table, and drop it.
constexpr auto kShadowTables = std::to_array<ShadowTable>({
    {"info",
     "format INTEGER, identity INTEGER, generation INTEGER, trained_rows INTEGER, "
     "trained_through INTEGER, encoded_through INTEGER, probes INTEGER, rerank_factor INTEGER"},
    {"vectors", "id INTEGER PRIMARY KEY, vector BLOB"},
    {"codes", "id INTEGER PRIMARY KEY, list INTEGER, code BLOB"},
    {"model", "number INTEGER PRIMARY KEY, piece BLOB"},
    {"changes", "number INTEGER PRIMARY KEY, stamp INTEGER, id INTEGER, row_count INTEGER"},
});

}  // namespace

bool ShadowTables::is_suffix(const char* suffix) {
  return std::ranges::any_of(kShadowTables, [suffix](const ShadowTable& shadow) {
    return sqlite3_stricmp(suffix, shadow.suffix) == 0;
  });
}

void ShadowTables::create() const {
  for (const auto& [suffix, columns] : kShadowTables) {
    execute(expand(text("CREATE TABLE {", suffix, "}(", columns, ")")));
  }
}

void ShadowTables::drop() const {
  for (const ShadowTable& shadow : kShadowTables) {
    execute(expand(text("DROP TABLE IF EXISTS {", shadow.suffix, "}")));
  }
}

void ShadowTables::rename(const std::string& table) const {
  for (const ShadowTable& shadow : kShadowTables) {
    execute(text(expand(text("ALTER TABLE {", shadow.suffix, "} RENAME TO ")),
                 in_quotes(text(table, "_", shadow.suffix))));
  }
}

// A shadow table that was made a view of its own virtual table would recurse without end.
Statement ShadowTables::prepare(std::string_view sql) const {
  return {db_, expand(sql), SQLITE_PREPARE_PERSISTENT | SQLITE_PREPARE_NO_VTAB};
}

std::string ShadowTables::expand(std::string_view sql) const {
  std::string expanded;
  for (size_t open = sql.find('{'); open != sql.npos; open = sql.find('{')) {
    const size_t close = sql.find('}');
    const std::string table = text(name_.table, "_", sql.substr(open + 1, close - open - 1));
    expanded += text(sql.substr(0, open), in_quotes(name_.schema), ".", in_quotes(table));
    sql.remove_prefix(close + 1);
  }
  return text(expanded, sql);
}

void ShadowTables::execute(const std::string& sql) const { Statement(db_, sql).run().step(); }

}  // namespace gpuann::sqlite
