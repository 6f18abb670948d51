#include "plugins/sqlite/storage/storage.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "plugins/common/vectors.h"

namespace gpuann::sqlite {
namespace {

constexpr int64_t kFormat = 1;

// Far past any real count, and low enough that adding to it cannot overflow.
constexpr int64_t kLargestCount = int64_t{1} << 60;

struct ShadowTable {
  const char* suffix;
  const char* columns;
};

constexpr auto kShadowTables = std::to_array<ShadowTable>({
    {"info",
     "format INTEGER, identity INTEGER, generation INTEGER, trained_rows INTEGER, "
     "trained_through INTEGER, encoded_through INTEGER"},
    {"vectors", "id INTEGER PRIMARY KEY, vector BLOB"},
    {"codes", "id INTEGER PRIMARY KEY, list INTEGER, code BLOB"},
    {"model", "id INTEGER PRIMARY KEY, model BLOB"},
    {"changes", "number INTEGER PRIMARY KEY, stamp INTEGER, id INTEGER, row_count INTEGER"},
});

constexpr const char* kChangesBackwards =
    "SELECT number, stamp, id, row_count FROM {changes} ORDER BY number DESC";

// From the system, since SQLite's generator repeats itself in a forked child.
int64_t new_stamp() {
  int64_t stamp = 0;
  if (getentropy(&stamp, sizeof stamp) != 0) refuse("the system gives no random numbers");
  return stamp;
}

Change change_at(const Query& query) {
  return {query.integer(0), query.integer(1), query.integer(2), query.integer(3)};
}

bool is_count(int64_t number) { return number >= 0 && number < kLargestCount; }

template <class Element>
void append_bytes(Bytes bytes, std::vector<Element>& elements) {
  const size_t start = elements.size();
  elements.resize(start + bytes.size() / sizeof(Element));
  std::memcpy(elements.data() + start, bytes.data(), bytes.size());
}

}  // namespace

std::string Storage::expand(std::string_view sql) const {
  std::string expanded;
  for (size_t open = sql.find('{'); open != sql.npos; open = sql.find('{')) {
    const size_t close = sql.find('}');
    const std::string table = text(name_.table, "_", sql.substr(open + 1, close - open - 1));
    expanded += text(sql.substr(0, open), in_quotes(name_.schema), ".", in_quotes(table));
    sql.remove_prefix(close + 1);
  }
  return text(expanded, sql);
}

template <class... Arguments>
Query Storage::run(const char* sql, const Arguments&... arguments) {
  auto found = statements_.find(sql);
  if (found == statements_.end()) found = statements_.try_emplace(sql, db_, expand(sql)).first;
  return found->second.run(arguments...);
}

void Storage::execute(const std::string& sql) const { Statement(db_, sql).run().step(); }

void Storage::damaged(std::string_view cause) const {
  throw Error(SQLITE_CORRUPT_VTAB,
              text("the gpuann table ", in_quotes(name_.table), " is damaged: ", cause));
}

// ---- The tables ----

bool Storage::is_suffix(const char* suffix) {
  return std::ranges::any_of(kShadowTables, [suffix](const ShadowTable& shadow) {
    return sqlite3_stricmp(suffix, shadow.suffix) == 0;
  });
}

void Storage::create() {
  for (const auto& [suffix, columns] : kShadowTables) {
    execute(expand(text("CREATE TABLE {", suffix, "}(", columns, ")")));
  }
  run("INSERT INTO {info} VALUES (?, ?, ?, 0, 0, 0)", kFormat, new_stamp(), new_stamp()).step();
  log({}, 0, 0);
}

void Storage::drop() {
  for (const ShadowTable& shadow : kShadowTables) {
    execute(expand(text("DROP TABLE IF EXISTS {", shadow.suffix, "}")));
  }
}

// SQLite connects anew under the new name, so this object keeps the old one.
void Storage::rename(const std::string& table) {
  for (const ShadowTable& shadow : kShadowTables) {
    execute(text(expand(text("ALTER TABLE {", shadow.suffix, "} RENAME TO ")),
                 in_quotes(text(table, "_", shadow.suffix))));
  }
}

Info Storage::info() {
  Query row = run("SELECT * FROM {info}");
  if (!row.step()) damaged("its info is missing");
  if (row.integer(0) != kFormat) {
    refuse("the gpuann table ", in_quotes(name_.table), " has format ", row.integer(0),
           ", but this plugin reads only format ", kFormat);
  }
  const Info read{row.integer(1), row.integer(2), row.integer(3), row.integer(4), row.integer(5)};
  for (const int64_t count : {read.trained_rows, read.trained_through, read.encoded_through}) {
    if (!is_count(count)) damaged("its info is wrong");
  }
  return read;
}

// ---- Rows ----

bool Storage::contains(int64_t rowid) {
  return run("SELECT 1 FROM {vectors} WHERE id = ?", rowid).step();
}

int64_t Storage::put(std::optional<int64_t> rowid, std::span<const float> vector) {
  const Change last = last_change();
  const bool replaces = rowid && contains(*rowid);
  if (replaces) run("DELETE FROM {codes} WHERE id = ?", rowid).step();
  run("INSERT OR REPLACE INTO {vectors} VALUES (?, ?)", rowid, std::as_bytes(vector)).step();
  const int64_t written = sqlite3_last_insert_rowid(db_);
  log(last, written, replaces ? 0 : 1);
  return written;
}

void Storage::remove(int64_t rowid) {
  const Change last = last_change();
  run("DELETE FROM {codes} WHERE id = ?", rowid).step();
  run("DELETE FROM {vectors} WHERE id = ?", rowid).step();
  log(last, rowid, -sqlite3_changes(db_));
}

Query Storage::find_vector(int64_t rowid) {
  return run("SELECT vector FROM {vectors} WHERE id = ?", rowid);
}

Statement Storage::prepare_scan() const {
  return {db_, expand("SELECT id FROM {vectors} WHERE id BETWEEN ? AND ? ORDER BY id")};
}

template <class... Arguments>
bool Storage::visit_results(const RowVisitor& visit, const char* sql,
                            const Arguments&... arguments) {
  bool found = false;
  for (Query rows = run(sql, arguments...); rows.step(); found = true) visit({*this, rows});
  return found;
}

void Storage::visit_rows(const RowVisitor& visit) {
  visit_results(visit, "SELECT id, vector, list, code FROM {vectors} LEFT JOIN {codes} USING (id)");
}

void Storage::visit_rows_changed_after(int64_t number, const RowVisitor& visit) {
  visit_results(visit,
                "SELECT id, vector, NULL, NULL FROM {vectors} "
                "WHERE id IN (SELECT id FROM {changes} WHERE number > ?)",
                number);
}

bool Storage::visit_row(int64_t rowid, const RowVisitor& visit) {
  return visit_results(
      visit,
      "SELECT id, vector, list, code FROM {vectors} LEFT JOIN {codes} USING (id) WHERE id = ?",
      rowid);
}

void StoredRow::append_vector(std::vector<float>& vectors) const {
  const Definition& table = storage_.definition();
  const Bytes bytes = query_.blob(1);
  if (bytes.size() != table.dimension * sizeof(float)) {
    storage_.damaged(text("the vector of row ", rowid(), " has ", bytes.size(), " bytes"));
  }
  append_bytes(bytes, vectors);
  const float* vector = std::span(vectors).last(table.dimension).data();
  const auto fault = plugin_check_vector(table.options.metric, vector, table.dimension);
  if (fault != PLUGIN_VECTOR_GOOD) {
    storage_.damaged(text("the vector of row ", rowid(), " ", plugin_describe_fault(fault)));
  }
}

void StoredRow::append_code(size_t code_bytes, std::vector<uint8_t>& codes) const {
  const Bytes bytes = query_.blob(3);
  if (bytes.size() != code_bytes || bytes.empty()) {
    storage_.damaged(text("the code of row ", rowid(), " has ", bytes.size(), " bytes"));
  }
  append_bytes(bytes, codes);
}

// ---- The log ----

void Storage::log(const Change& last, int64_t rowid, int64_t added_rows) {
  run("INSERT INTO {changes} VALUES (?, ?, ?, ?)", last.number + 1, new_stamp(), rowid,
      last.rows + added_rows)
      .step();
}

Change Storage::last_change() {
  Query changes = run(kChangesBackwards);
  if (!changes.step()) damaged("its log of changes is empty");
  const Change last = change_at(changes);
  if (!is_count(last.number) || !is_count(last.rows)) damaged("its log of changes is wrong");
  return last;
}

void Storage::visit_changes(const std::function<bool(const Change&)>& visit) {
  Query changes = run(kChangesBackwards);
  while (changes.step() && visit(change_at(changes))) {
  }
}

void Storage::trim_log() {
  const Change last = last_change();
  run("DELETE FROM {changes} WHERE number < ?", last.number - changes_to_keep(last.rows)).step();
}

// ---- The model ----

Index Storage::load_model(const Context& context) {
  if (info().trained_rows != 0) return load_trained_model(context);
  auto flat = sized<gpuann_index_options>();
  flat.kind = GPUANN_KIND_FLAT;
  flat.metric = definition_.options.metric;
  return create_index(context, definition_.dimension, flat);
}

Index Storage::load_trained_model(const Context& context) {
  Query row = run("SELECT model FROM {model}");
  const Bytes model = row.step() ? row.blob(0) : Bytes();
  if (model.empty()) damaged("its model is missing");
  gpuann_index* loaded = nullptr;
  try {
    call(&gpuann_api::index_load_memory, context.get(), model.data(), model.size(), nullptr,
         &loaded, nullptr);
  } catch (const LibraryError& error) {
    if (error.status() == GPUANN_CORRUPT_DATA) damaged(error.what());
    throw;
  }
  Index index(loaded);
  const auto [found, options] = IndexFacts(index);
  if (found.dimension != definition_.dimension || options.metric != definition_.options.metric ||
      options.vector_type != GPUANN_TYPE_F32 || found.code_bytes == 0 || found.rows != 0) {
    damaged("its model is another table's");
  }
  return index;
}

void Storage::replace_model(const Index& trained) {
  uint64_t size = 0;
  const auto save = [&](void* buffer) {
    call(&gpuann_api::index_save_memory, trained.get(), GPUANN_FORMAT_MODEL, buffer, size, &size,
         nullptr);
  };
  save(nullptr);
  std::vector<std::byte> model(size);
  save(model.data());

  // The one write that may be refused, for its size, comes first.
  run("INSERT OR REPLACE INTO {model} VALUES (1, ?)", Bytes(model)).step();
  start_generation(last_change().rows);
}

void Storage::discard_model() {
  run("DELETE FROM {model}").step();
  start_generation(0);
}

void Storage::start_generation(int64_t trained_rows) {
  const Change last = last_change();
  run("DELETE FROM {codes}").step();
  run("DELETE FROM {changes}").step();
  log(last, 0, 0);
  run("UPDATE {info} SET generation = ?, trained_rows = ?, trained_through = ?, encoded_through = "
      "0",
      new_stamp(), trained_rows, last.number + 1)
      .step();
}

void Storage::put_code(int64_t rowid, uint32_t list, Bytes code) {
  run("INSERT OR REPLACE INTO {codes} VALUES (?, ?, ?)", rowid, int64_t{list}, code).step();
}

void Storage::mark_encoded() {
  run("UPDATE {info} SET encoded_through = ?", last_change().number).step();
}

}  // namespace gpuann::sqlite
