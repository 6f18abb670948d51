#include "plugins/sqlite/storage/storage.hpp"

#include <unistd.h>

#include <algorithm>

namespace gpuann::sqlite {
namespace {

// The first has only plain tables, and one that names no kind is IVF-PQ in it, not automatic. A
// table gets the lowest format that fits it.
constexpr int64_t kFirstFormat = 1;
constexpr int64_t kFormat = 2;

// Far past any real count, and low enough that adding to it cannot overflow.
constexpr int64_t kLargestCount = int64_t{1} << 60;

constexpr const char* kInfo = "SELECT * FROM {info}";  // other formats have other columns
constexpr const char* kDeleteCodes = "DELETE FROM {codes} WHERE id = ?";
constexpr const char* kChangesBackwards =
    "SELECT number, stamp, id, row_count FROM {changes} ORDER BY number DESC";

Change change_at(const Query& query) {
  return {query.integer(0), query.integer(1), query.integer(2), query.integer(3)};
}

bool is_count(int64_t number) { return number >= 0 && number < kLargestCount; }

}  // namespace

// From the system, since SQLite's generator repeats itself in a forked child.
int64_t new_stamp() {
  int64_t stamp = 0;
  if (getentropy(&stamp, sizeof stamp) != 0) refuse("the system gives no random numbers");
  return stamp;
}

Storage::Storage(sqlite3* db, TableName name, const Definition& definition)
    : tables_(db, std::move(name)),
      definition_(definition),
      stored_columns_(stored_columns(definition)),
      put_sql_("INSERT OR REPLACE INTO {vectors} VALUES (?") {
  for (size_t i = 0; i < stored_columns_.size(); ++i) put_sql_ += ", ?";
  put_sql_ += ')';
}

void Storage::damaged(std::string_view cause) const {
  throw Error(SQLITE_CORRUPT_VTAB,
              text("the gpuann table ", in_quotes(name().table), " is damaged: ", cause));
}

// ---- The table as a whole ----

void Storage::create() {
  const bool fits_first =
      definition_.is_plain() && definition_.vectors[0].options.kind != GPUANN_KIND_AUTO;
  tables_.create(definition_);
  tables_
      .run("INSERT INTO {info}(format, identity, probes, rerank_factor) VALUES (?, ?, 0, 0)",
           fits_first ? kFirstFormat : kFormat, new_stamp())
      .step();
  for (int column = 0; column < std::ssize(definition_.vectors); ++column) {
    tables_
        .run_for(column,
                 "UPDATE {info} SET generation# = ?, trained_rows# = 0, trained_through# = 0, "
                 "encoded_through# = 0",
                 new_stamp())
        .step();
  }
  log({}, 0, 0);
}

bool Storage::is_newer() {
  Query row = tables_.run(kInfo);
  return !definition_.fault.empty() || (row.step() && row.integer(0) > kFormat);
}

Query Storage::read_info() {
  const auto refuse_as_newer = [this](const auto&... cause) {
    refuse("the gpuann table ", in_quotes(name().table), " needs a newer plugin: ", cause...);
  };
  Query row = tables_.run(kInfo);
  if (!row.step()) damaged("its info is missing");
  const int64_t format = row.integer(0);
  if (format > kFormat)
    refuse_as_newer("it has format ", format, ", and this one reads up to ", kFormat);
  if (!definition_.fault.empty()) refuse_as_newer(definition_.fault);
  if (format < kFirstFormat) damaged("its info is wrong");
  return row;
}

int64_t Storage::identity() { return read_info().integer(1); }

// Each vector column has four numbers. Two of release 1.0 follow those of the first.
Info Storage::info(int vector_column) {
  const Query row = read_info();
  const int first = vector_column == 0 ? 2 : 4 + 4 * vector_column;
  const auto count_at = [&](int position) {
    const int64_t number = row.integer(position);
    if (!is_count(number)) damaged("its info is wrong");
    return number;
  };
  const int32_t kind = definition_.vectors[vector_column].options.kind;
  const bool is_first_format = row.integer(0) == kFirstFormat;
  return {.kind = kind == GPUANN_KIND_AUTO && is_first_format ? GPUANN_KIND_IVF_PQ : kind,
          .generation = row.integer(first),
          .trained_rows = count_at(first + 1),
          .trained_through = count_at(first + 2),
          .encoded_through = count_at(first + 3)};
}

// In a shared cache each table has a lock of its own, and SQLite does not undo an INSERT of one row
// that meets a reader halfway. Every reader starts with the info, so its lock stands for all.
void Storage::lock() { tables_.run("DELETE FROM {info} WHERE 0").step(); }

// ---- Rows ----

bool Storage::contains(int64_t rowid) {
  return tables_.run("SELECT 1 FROM {vectors} WHERE id = ?", rowid).step();
}

std::optional<int64_t> Storage::find_key(sqlite3_value* key) {
  Query row =
      tables_.run_for(definition_.key()->number, "SELECT id FROM {vectors} WHERE value# = ?", key);
  return row.step() ? std::optional(row.integer(0)) : std::nullopt;
}

OwnedValue Storage::next_key() {
  Statement statement = tables_.prepare(
      "SELECT 1 + max(ifnull((SELECT max(value#) FROM {vectors}), 0), ifnull(max(seq), 0)) FROM ",
      definition_.key()->number, text(in_quotes(name().schema), ".sqlite_sequence WHERE name = ?"));
  const std::string table = text(name().table, "_vectors");
  Query next = statement.run(std::string_view(table));
  next.step();
  if (sqlite3_value_type(next.value(0)) != SQLITE_INTEGER) {
    throw Error(SQLITE_FULL, "AUTOINCREMENT has reached the largest integer");
  }
  return copy_of(next.value(0));
}

Query Storage::find_value(Column column, int64_t rowid) {
  return tables_.run_for(column.number,
                         column.role == Role::vector ? "SELECT vector# FROM {vectors} WHERE id = ?"
                                                     : "SELECT value# FROM {vectors} WHERE id = ?",
                         rowid);
}

Statement Storage::prepare_scan(bool descends, std::string_view terms) const {
  return tables_.prepare("SELECT id FROM {vectors} WHERE id BETWEEN ? AND ?", 0,
                         text(terms, " ORDER BY id", descends ? " DESC" : ""));
}

// SQLite may refuse the row for its length, so only codes are deleted before it is written.
int64_t Storage::put(std::optional<int64_t> rowid, std::span<const Blob> vectors,
                     std::span<sqlite3_value* const> scalars) {
  std::vector<Binding> values;
  values.reserve(stored_columns_.size());
  for (const auto& [role, number] : stored_columns_) {
    values.push_back(role == Role::vector ? Binding(vectors[number]) : Binding(scalars[number]));
  }
  Change last = last_change();
  const bool replaces = rowid && contains(*rowid);
  const ScalarColumn* key = definition_.key();
  std::optional<int64_t> displaced = key ? find_key(scalars[key->number]) : std::nullopt;
  if (displaced == rowid) displaced.reset();

  if (replaces) tables_.run(kDeleteCodes, rowid).step();
  if (displaced) tables_.run(kDeleteCodes, displaced).step();
  tables_.run(put_sql_.c_str(), rowid, values).step();
  const int64_t written = sqlite3_last_insert_rowid(db());
  if (displaced) last = log(last, *displaced, -1);
  log(last, written, replaces ? 0 : 1);
  return written;
}

void Storage::remove(int64_t rowid) {
  const Change last = last_change();
  tables_.run(kDeleteCodes, rowid).step();
  tables_.run("DELETE FROM {vectors} WHERE id = ?", rowid).step();
  log(last, rowid, -sqlite3_changes(db()));
}

// ---- The log ----

Change Storage::log(const Change& last, int64_t rowid, int64_t added_rows) {
  const Change next{last.number + 1, new_stamp(), rowid, last.rows + added_rows};
  tables_
      .run("INSERT INTO {changes} VALUES (?, ?, ?, ?)", next.number, next.stamp, rowid, next.rows)
      .step();
  return next;
}

Change Storage::last_change() {
  Query changes = tables_.run(kChangesBackwards);
  if (!changes.step()) damaged("its log of changes is empty");
  const Change last = change_at(changes);
  if (!is_count(last.number) || !is_count(last.rows)) damaged("its log of changes is wrong");
  return last;
}

void Storage::visit_changes(const std::function<bool(const Change&)>& visit) {
  Query changes = tables_.run(kChangesBackwards);
  while (changes.step() && visit(change_at(changes))) {
  }
}

void Storage::trim_log(int64_t kept) {
  int64_t first = last_change().number - kept;
  for (int column = 0; column < std::ssize(definition_.vectors); ++column) {
    const Info of_column = info(column);
    if (of_column.trained_rows == 0 || of_column.encoded_through == 0) continue;
    first = std::min(first, of_column.encoded_through);
  }
  tables_.run("DELETE FROM {changes} WHERE number < ?", first).step();
}

}  // namespace gpuann::sqlite
