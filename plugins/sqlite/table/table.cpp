#include "plugins/sqlite/table/table.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "plugins/sqlite/base/reentry.hpp"
#include "plugins/sqlite/cache/attributes.hpp"
#include "plugins/sqlite/table/upkeep.hpp"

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

Table::Table(sqlite3* db, SharedConnection connection, std::span<const char* const> arguments)
    : sqlite3_vtab{},
      connection_(std::move(connection)),
      definition_(arguments.subspan(3)),
      storage_(db, {arguments[1], arguments[2]}, definition_) {
  for (int number = 0; number < std::ssize(definition_.vectors); ++number) {
    vectors_.emplace_back(storage_, number);
  }
}

Table::~Table() {
  const bool is_detached = sqlite3_db_readonly(storage_.db(), storage_.name().schema.c_str()) < 0;
  if (is_detached) connection_->forget(storage_.name());
  sqlite3_free(zErrMsg);
}

void Table::create() {
  // Bad options must fail now, and not at the first training.
  for (const VectorColumn& column : definition_.vectors) {
    if (!column.is_scanned())
      create_index(create_context("cpu", 1), column.dimension, column.options);
  }
  const LastRowidKeeper keeper(storage_.db());
  storage_.create();
}

void Table::drop() {
  storage_.tables().drop();
  connection_->forget(storage_.name());
}

void Table::rename(const std::string& name) {
  storage_.identity();
  prepare_commit();  // by the commit, this object will not find its shadow tables
  storage_.tables().rename(name);
  connection_->forget(storage_.name());
}

// SQLite itself applies OR IGNORE and the like, provided that nothing has been written yet. A row
// that replaces another by its key keeps that one's rowid, unless it has its own.
void Table::check_unique(NewRow& row, std::optional<int64_t> old_rowid) {
  const bool replaces = sqlite3_vtab_on_conflict(storage_.db()) == SQLITE_REPLACE;
  const auto fail = [this](const std::string& column) {
    throw Error(SQLITE_CONSTRAINT_PRIMARYKEY,
                text("UNIQUE constraint failed: ", storage_.name().table, ".", column));
  };
  if (!replaces && row.rowid && row.rowid != old_rowid && storage_.contains(*row.rowid)) {
    fail(definition_.rowid_column);
  }
  const ScalarColumn* key = definition_.key();
  if (key == nullptr) return;
  const std::optional<int64_t> holder = storage_.find_key(row.scalars[key->number]);
  if (!replaces && holder && holder != old_rowid) fail(key->name);
  if (!row.rowid) row.rowid = holder;
}

int64_t Table::write(std::span<sqlite3_value*> values) {
  const LastRowidKeeper keeper(storage_.db());
  if (!written_identity_) {
    const int64_t identity = storage_.identity();
    storage_.lock();
    written_identity_ = identity;
  }

  std::optional<int64_t> old_rowid;
  if (is_given(values[0])) old_rowid = sqlite3_value_int64(values[0]);
  if (old_rowid && values.size() == 1) {
    storage_.remove(*old_rowid);
    return *old_rowid;
  }

  NewRow row(storage_, {values.begin() + 1, values.end()}, old_rowid);
  if (row.command != nullptr) {
    const int64_t last_rowid = sqlite3_last_insert_rowid(storage_.db());
    run_command(text_of(row.command));
    return last_rowid;
  }
  check_unique(row, old_rowid);
  const int64_t rowid = storage_.put(row.rowid, row.vectors, row.scalars);
  if (old_rowid && old_rowid != rowid && storage_.contains(*old_rowid)) storage_.remove(*old_rowid);
  return rowid;
}

void Table::run_command(std::string_view command) {
  if (command != "train") refuse("gpuann has no command ", in_quotes(command), "; it has train");
  const auto is_flat = [](const VectorStorage& storage) {
    return storage.column().options.kind == GPUANN_KIND_FLAT;
  };
  if (std::ranges::all_of(vectors_, is_flat)) refuse("a flat table has no model");
  for (VectorStorage& column : vectors_) {
    if (!is_flat(column)) train(column, *connection_);
  }
}

// SQLite commits every object that the transaction wrote through, even if its table has since been
// renamed or rolled back, and another has taken the name.
bool Table::still_exists() {
  try {
    return storage_.identity() == written_identity_;
  } catch (const Error& error) {
    if (error.code() != SQLITE_ERROR) throw;
    return false;
  }
}

void Table::prepare_commit() {
  if (!written_identity_ || !still_exists()) return;
  const LastRowidKeeper keeper(storage_.db());
  for (VectorStorage& column : vectors_) keep_up_or_warn(column);
}

// The table is right without its upkeep, so a device that is full or lost must not cost the commit.
void Table::keep_up_or_warn(VectorStorage& column) {
  const auto warn = [this](const char* cause) {
    sqlite3_log(SQLITE_WARNING, "gpuann put off training or encoding %s: %s",
                storage_.name().table.c_str(), cause);
  };
  const int changes_before = sqlite3_total_changes(storage_.db());
  try {
    keep_up(column, *connection_);
  } catch (const LibraryError& error) {
    if (error.status() == GPUANN_CANCELLED) throw;
    warn(error.what());
  } catch (const std::bad_alloc&) {
    // This can come between two writes that belong together, as a model and its generation do.
    if (sqlite3_total_changes(storage_.db()) != changes_before) throw;
    warn("out of memory");
  }
}

void Table::use_index(int column, const std::function<void(const RowIndex&)>& read) {
  const ReentryGuard guard;  // the cache is locked while it reads the shadow tables
  connection_->cache_of(vectors_[column]).use(vectors_[column], read);
}

// The library tests what its attributes can. SQLite lists the rows that meet the rest, and uses the
// index of a partition key for that if it can.
void Table::restrict_search(int column, std::vector<Condition> conditions, SearchOptions& options) {
  const auto needs_sql = [&](const Condition& condition) {
    return definition_.vectors[column].is_scanned() || !Attributes::can_test(storage_, condition);
  };
  if (std::ranges::any_of(conditions, needs_sql)) {
    const auto for_sql =
        std::partition(conditions.begin(), conditions.end(), [&](const Condition& condition) {
          return condition.column->use != ScalarColumn::Use::partition && !needs_sql(condition);
        });
    options.filter.allow_only(select_rowids(storage_, {for_sql, conditions.end()}));
    conditions.erase(for_sql, conditions.end());
  }
  options.conditions = std::move(conditions);
}

// One query is soon over, and without a callback a GPU can merge it with those of other threads.
std::vector<Hit> Table::search(int column, Bytes queries, const SearchOptions& options) {
  // The library would say so only once the table is trained.
  if (options.rerank > 0 && definition_.vectors[column].options.refine == GPUANN_OFF) {
    refuse("rerank is ", options.rerank, ", but the table was created with refine=off");
  }
  std::optional<Interruptible> batch;
  if (queries.size() > definition_.vectors[column].bytes()) batch.emplace(storage_.db());
  std::vector<Hit> hits;
  use_index(column, [&](const RowIndex& index) {
    hits = index.search(queries, options, batch ? batch->options() : nullptr);
  });
  return hits;
}

std::string Table::describe(int column) {
  const gpuann_context_info device = connection_->device_info();
  std::string json = text(R"({"device":)", json_string(device.devices));
  if (device.fallback_reason[0] != '\0') {
    json += text(R"(,"fallback_reason":)", json_string(device.fallback_reason));
  }
  const auto add = [&json](const char* key, int64_t value) {
    json += text(",\"", key, "\":", value);
  };
  const int64_t trained_rows = storage_.info(column).trained_rows;
  IndexFacts facts;
  use_index(column, [&](const RowIndex& index) { facts = index.facts(); });
  const auto& [info, options] = facts;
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
