#include "plugins/sqlite/table/table.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "plugins/sqlite/base/reentry.hpp"
#include "plugins/sqlite/table/upkeep.hpp"
#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

// The library's messages are of one line, but may quote a path or a driver.
std::string json_string(std::string_view line) {
  std::string json = "\"";
  for (const char letter : line) {
    if (letter == '"' || letter == '\\') json += '\\';
    json += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return json + '"';
}

std::string json_number(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}

uint64_t gpu_bytes(const gpuann_index_info& info) {
  return info.gpu_model_bytes + info.gpu_row_bytes + info.gpu_vector_bytes;
}

}  // namespace

struct Table::NewRow {
  std::optional<int64_t> rowid;
  sqlite3_value* vector = nullptr;
  sqlite3_value* command = nullptr;
};

Table::Table(sqlite3* db, SharedConnection connection, std::span<const char* const> arguments)
    : sqlite3_vtab{},
      connection_(std::move(connection)),
      definition_(arguments.subspan(3)),
      storage_(db, {arguments[1], arguments[2]}, definition_) {}

Table::~Table() {
  const bool is_detached = sqlite3_db_readonly(storage_.db(), storage_.name().schema.c_str()) < 0;
  if (is_detached) connection_->forget(storage_.name());
  sqlite3_free(zErrMsg);
}

void Table::create() {
  // Bad options must fail now, and not at the first training.
  create_index(create_context("cpu", 1), definition_.dimension, definition_.options);
  const LastRowidKeeper keeper(storage_.db());
  storage_.create();
}

void Table::drop() {
  storage_.tables().drop();
  connection_->forget(storage_.name());
}

void Table::rename(const std::string& name) {
  storage_.info();
  prepare_commit();  // by the commit, this object will not find its shadow tables
  storage_.tables().rename(name);
  connection_->forget(storage_.name());
}

// `values` are the new rowid and then the columns. Of the rowid and its column, the one that the
// statement sets counts. A hidden column that it does not set is NULL.
Table::NewRow Table::read_row(std::span<sqlite3_value*> values,
                              std::optional<int64_t> old_rowid) const {
  NewRow row{.rowid = old_rowid};
  for (int position = -1; sqlite3_value * value : values) {
    const Column column = definition_.column_at(position++);
    if (column == Column::vector) {
      row.vector = value;
    } else if (column == Column::rowid && (old_rowid || is_given(value))) {
      const int64_t rowid = read_integer(value, "the rowid");
      if (rowid != old_rowid) row.rowid = rowid;
    } else if (column == Column::command && !old_rowid && is_given(value)) {
      row.command = value;
    } else if (is_given(value)) {
      refuse("the hidden columns of a gpuann table belong to searches, and cannot be written",
             old_rowid ? ". An older SQLite writes them itself in UPDATE ... FROM with MATCH: "
                         "use WHERE rowid IN (SELECT rowid ... MATCH ...)"
                       : "");
    }
  }
  return row;
}

// An UPDATE hands back the vector that it leaves alone, which must pass whatever it looks like.
bool Table::is_stored(int64_t rowid, sqlite3_value* vector) {
  if (sqlite3_value_type(vector) != SQLITE_BLOB) return false;
  Query stored = storage_.find_vector(rowid);
  return stored.step() && std::ranges::equal(stored.blob(0), bytes_of(vector));
}

// SQLite itself applies OR IGNORE and the like, provided that nothing has been written yet.
void Table::check_unused(int64_t rowid) {
  if (sqlite3_vtab_on_conflict(storage_.db()) == SQLITE_REPLACE || !storage_.contains(rowid)) {
    return;
  }
  throw Error(
      SQLITE_CONSTRAINT_PRIMARYKEY,
      text("UNIQUE constraint failed: ", storage_.name().table, ".", definition_.rowid_column));
}

int64_t Table::write(std::span<sqlite3_value*> values) {
  const LastRowidKeeper keeper(storage_.db());
  if (!written_identity_) {
    const int64_t identity = storage_.info().identity;
    storage_.lock();
    written_identity_ = identity;
  }

  std::optional<int64_t> old_rowid;
  if (is_given(values[0])) old_rowid = sqlite3_value_int64(values[0]);
  if (old_rowid && values.size() == 1) {
    storage_.remove(*old_rowid);
    return *old_rowid;
  }

  const NewRow row = read_row(values.subspan(1), old_rowid);
  if (row.command != nullptr) {
    if (row.rowid || is_given(row.vector)) refuse("a command must be inserted alone");
    const int64_t last_rowid = sqlite3_last_insert_rowid(storage_.db());
    run_command(text_of(row.command));
    return last_rowid;
  }
  const std::vector<float> vector = old_rowid && is_stored(*old_rowid, row.vector)
                                        ? reread_vector(row.vector, definition_)
                                        : read_vector(row.vector, definition_, "the vector");
  if (row.rowid && row.rowid != old_rowid) {
    check_unused(*row.rowid);
    if (old_rowid) storage_.remove(*old_rowid);
  }
  return storage_.put(row.rowid, vector);
}

void Table::run_command(std::string_view command) {
  if (command != "train") refuse("gpuann has no command ", in_quotes(command), "; it has train");
  train(storage_, *connection_);
}

// SQLite commits every object that the transaction wrote through, even if its table has since been
// renamed or rolled back, and another has taken the name.
bool Table::still_exists() {
  try {
    return storage_.info().identity == written_identity_;
  } catch (const Error& error) {
    if (error.code() != SQLITE_ERROR) throw;
    return false;
  }
}

// The table is right without its upkeep, so a device that is full or lost must not cost the commit.
void Table::prepare_commit() {
  if (!written_identity_ || !still_exists()) return;
  const LastRowidKeeper keeper(storage_.db());
  const auto warn = [this](const char* cause) {
    sqlite3_log(SQLITE_WARNING, "gpuann put off training or encoding %s: %s",
                storage_.name().table.c_str(), cause);
  };
  const int changes_before = sqlite3_total_changes(storage_.db());
  try {
    keep_up(storage_, *connection_);
  } catch (const LibraryError& error) {
    if (error.status() == GPUANN_CANCELLED) throw;
    warn(error.what());
  } catch (const std::bad_alloc&) {
    // This can come between two writes that belong together, as a model and its generation do.
    if (sqlite3_total_changes(storage_.db()) != changes_before) throw;
    warn("out of memory");
  }
}

void Table::use_index(const std::function<void(const RowIndex&)>& read) {
  const ReentryGuard guard;  // the cache is locked while it reads the shadow tables
  connection_->cache_of(storage_).use(storage_, read);
}

// One query is soon over, and without a callback a GPU can merge it with those of other threads.
std::vector<Hit> Table::search(std::span<const float> queries, const SearchOptions& options) {
  // The library would say so only once the table is trained.
  if (options.rerank > 0 && definition_.options.refine == GPUANN_OFF) {
    refuse("rerank is ", options.rerank, ", but the table was created with refine=off");
  }
  std::optional<Interruptible> batch;
  if (std::ssize(queries) > definition_.dimension) batch.emplace(storage_.db());
  std::vector<Hit> hits;
  use_index([&](const RowIndex& index) {
    hits = index.search(queries, options, batch ? batch->options() : nullptr);
  });
  return hits;
}

std::string Table::describe() {
  const gpuann_context_info device = connection_->device_info();
  std::string json = text(R"({"device":)", json_string(device.devices));
  if (device.fallback_reason[0] != '\0') {
    json += text(R"(,"fallback_reason":)", json_string(device.fallback_reason));
  }
  const auto add = [&json](const char* key, int64_t value) {
    json += text(",\"", key, "\":", value);
  };
  const int64_t trained_rows = storage_.info().trained_rows;
  gpuann_index_info info{};
  gpuann_index_options options{};
  use_index([&](const RowIndex& index) {
    info = index.facts().info;
    options = index.facts().options;
  });
  add("rows", info.rows);
  add("dimension", info.dimension);
  add("gpu_bytes", gpu_bytes(info));
  add("host_bytes", info.host_bytes);
  add("trained_rows", trained_rows);
  if (trained_rows != 0) {
    add("lists", options.lists);
    add("subquantizers", options.subquantizers);
    if (options.components != 0) add("components", options.components);
    add("bits", options.bits);
    add("probes", options.probes);
    if (options.recall != 0) json += text(R"(,"recall":)", json_number(options.recall));
  }
  return json + "}";
}

}  // namespace gpuann::sqlite
