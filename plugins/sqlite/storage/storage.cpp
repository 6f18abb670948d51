#include "plugins/sqlite/storage/storage.hpp"

#include <unistd.h>

#include "plugins/common/training.hpp"

namespace gpuann::sqlite {
namespace {

// The two differ only in the kind of a table that names none: IVF-PQ in the first, and automatic in
// the second. Any other table has the first, so that release 1.0 can use it.
constexpr int64_t kFirstFormat = 1;
constexpr int64_t kFormat = 2;

// Far past any real count, and low enough that adding to it cannot overflow.
constexpr int64_t kLargestCount = int64_t{1} << 60;

// SQLite limits the length of a value, and hosts lower that limit. No vector is longer than this.
constexpr size_t kModelPieceBytes = 64 << 10;

constexpr const char* kInfo = "SELECT * FROM {info}";  // other formats have other columns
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

}  // namespace

void Storage::damaged(std::string_view cause) const {
  throw Error(SQLITE_CORRUPT_VTAB,
              text("the gpuann table ", in_quotes(name().table), " is damaged: ", cause));
}

// ---- The table as a whole ----

void Storage::create() {
  const int64_t format = definition_.options.kind == GPUANN_KIND_AUTO ? kFormat : kFirstFormat;
  tables_.create();
  tables_
      .run("INSERT INTO {info} VALUES (?, ?, ?, 0, 0, 0, 0, 0)", format, new_stamp(), new_stamp())
      .step();
  log({}, 0, 0);
}

bool Storage::is_newer() {
  Query row = tables_.run(kInfo);
  return !definition_.fault.empty() || (row.step() && row.integer(0) > kFormat);
}

Info Storage::info() {
  const auto refuse_as_newer = [this](const auto&... cause) {
    refuse("the gpuann table ", in_quotes(name().table), " needs a newer plugin: ", cause...);
  };
  Query row = tables_.run(kInfo);
  if (!row.step()) damaged("its info is missing");
  const int64_t format = row.integer(0);
  if (format > kFormat)
    refuse_as_newer("it has format ", format, ", and this one reads up to ", kFormat);
  if (!definition_.fault.empty()) refuse_as_newer(definition_.fault);

  const auto count_at = [&](int column) {
    const int64_t number = row.integer(column);
    if (format < kFirstFormat || !is_count(number)) damaged("its info is wrong");
    return number;
  };
  const int32_t kind = definition_.options.kind;
  return {.kind = kind == GPUANN_KIND_AUTO && format == kFirstFormat ? GPUANN_KIND_IVF_PQ : kind,
          .identity = row.integer(1),
          .generation = row.integer(2),
          .trained_rows = count_at(3),
          .trained_through = count_at(4),
          .encoded_through = count_at(5)};
}

// In a shared cache each table has a lock of its own, and SQLite does not undo an INSERT of one row
// that meets a reader halfway. Every reader starts with the info, so its lock stands for all.
void Storage::lock() { tables_.run("DELETE FROM {info} WHERE 0").step(); }

// ---- Rows ----

bool Storage::contains(int64_t rowid) {
  return tables_.run("SELECT 1 FROM {vectors} WHERE id = ?", rowid).step();
}

int64_t Storage::put(std::optional<int64_t> rowid, std::span<const float> vector) {
  const Change last = last_change();
  const bool replaces = rowid && contains(*rowid);
  if (replaces) tables_.run("DELETE FROM {codes} WHERE id = ?", rowid).step();
  tables_.run("INSERT OR REPLACE INTO {vectors} VALUES (?, ?)", rowid, std::as_bytes(vector))
      .step();
  const int64_t written = sqlite3_last_insert_rowid(db());
  log(last, written, replaces ? 0 : 1);
  return written;
}

void Storage::remove(int64_t rowid) {
  const Change last = last_change();
  tables_.run("DELETE FROM {codes} WHERE id = ?", rowid).step();
  tables_.run("DELETE FROM {vectors} WHERE id = ?", rowid).step();
  log(last, rowid, -sqlite3_changes(db()));
}

Query Storage::find_vector(int64_t rowid) {
  return tables_.run("SELECT vector FROM {vectors} WHERE id = ?", rowid);
}

Statement Storage::prepare_scan(bool descends) const {
  return tables_.prepare(text("SELECT id FROM {vectors} WHERE id BETWEEN ? AND ? ORDER BY id",
                              descends ? " DESC" : ""));
}

template <class... Arguments>
bool Storage::visit_results(const RowVisitor& visit, const char* sql,
                            const Arguments&... arguments) {
  bool found = false;
  for (Query rows = tables_.run(sql, arguments...); rows.step(); found = true) visit({*this, rows});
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

void Storage::visit_untagged_rows(int64_t most, const RowVisitor& visit) {
  visit_results(visit,
                "SELECT id, vector, list, code FROM {codes} CROSS JOIN {vectors} USING (id) "
                "WHERE ifnull(list, 0) >> 32 = 0 AND code IS NOT NULL LIMIT ?",
                most);
}

bool Storage::visit_row(int64_t rowid, const RowVisitor& visit) {
  return visit_results(
      visit,
      "SELECT id, vector, list, code FROM {vectors} LEFT JOIN {codes} USING (id) WHERE id = ?",
      rowid);
}

// ---- The log ----

void Storage::log(const Change& last, int64_t rowid, int64_t added_rows) {
  tables_
      .run("INSERT INTO {changes} VALUES (?, ?, ?, ?)", last.number + 1, new_stamp(), rowid,
           last.rows + added_rows)
      .step();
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

void Storage::trim_log() {
  const Change last = last_change();
  tables_.run("DELETE FROM {changes} WHERE number < ?", last.number - changes_to_keep(last.rows))
      .step();
}

// ---- The model ----

Index Storage::load_model(const Context& context) {
  if (info().trained_rows != 0) return load_trained_model(context);
  auto flat = sized<gpuann_index_options>();
  flat.kind = GPUANN_KIND_FLAT;
  flat.metric = definition_.options.metric;
  return create_index(context, definition_.dimension, flat);
}

std::vector<std::byte> Storage::read_model() {
  std::vector<std::byte> model;
  for (Query pieces = tables_.run("SELECT piece FROM {model} ORDER BY number"); pieces.step();) {
    const Bytes piece = pieces.blob(0);
    model.insert(model.end(), piece.begin(), piece.end());
  }
  if (model.empty()) damaged("its model is missing");
  return model;
}

Index Storage::load_trained_model(const Context& context) {
  const std::vector<std::byte> model = read_model();
  auto changed = sized<gpuann_index_options>();
  // A model of release 1.0 does not say whether its probes were named, but the definition does.
  changed.probes = definition_.options.probes;
  gpuann_index* loaded = nullptr;
  try {
    call(&gpuann_api::index_load_memory, context.get(), model.data(), model.size(), &changed,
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

// The first write is the longest, so if SQLite refuses one for its length, nothing has changed.
void Storage::replace_model(const Index& trained) {
  const std::vector<std::byte> model = plugin::save_model(Library(), trained.get());
  int64_t pieces = 0;
  for (Bytes rest = model; !rest.empty(); ++pieces) {
    const Bytes piece = rest.first(std::min(rest.size(), kModelPieceBytes));
    tables_.run("INSERT OR REPLACE INTO {model} VALUES (?, ?)", pieces, piece).step();
    rest = rest.subspan(piece.size());
  }
  tables_.run("DELETE FROM {model} WHERE number NOT BETWEEN 0 AND ?", pieces - 1).step();
  start_generation(last_change().rows);
}

void Storage::discard_model() {
  tables_.run("DELETE FROM {model}").step();
  start_generation(0);
}

void Storage::start_generation(int64_t trained_rows) {
  const Change last = last_change();
  tables_.run("DELETE FROM {codes}").step();
  tables_.run("DELETE FROM {changes}").step();
  log(last, 0, 0);
  tables_
      .run(
          "UPDATE {info} SET generation = ?, trained_rows = ?, trained_through = ?, "
          "encoded_through = 0, probes = 0, rerank_factor = 0",
          new_stamp(), trained_rows, last.number + 1)
      .step();
}

void Storage::put_code(int64_t rowid, uint32_t tag, uint32_t list, Bytes code) {
  const int64_t tagged_list = int64_t{tag} << 32 | list;
  tables_.run("INSERT OR REPLACE INTO {codes} VALUES (?, ?, ?)", rowid, tagged_list, code).step();
}

std::optional<uint32_t> Storage::first_tag() {
  Query first = tables_.run("SELECT list >> 32 FROM {codes} ORDER BY id LIMIT 1");
  if (!first.step()) return std::nullopt;
  return static_cast<uint32_t>(first.integer(0));
}

void Storage::mark_encoded() {
  tables_.run("UPDATE {info} SET encoded_through = ?", last_change().number).step();
}

}  // namespace gpuann::sqlite
