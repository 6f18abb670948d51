// CREATE VIRTUAL TABLE ... USING gpuann: SQLite's methods, and the cursor.
#include "plugins/sqlite/query/modules.hpp"
#include "plugins/sqlite/query/rows.hpp"
#include "plugins/sqlite/query/table_plan.hpp"
#include "plugins/sqlite/table/integrity.hpp"
#include "plugins/sqlite/table/open_table.hpp"

namespace gpuann::sqlite {
namespace {

Table& table_of(sqlite3_vtab* table) { return *static_cast<Table*>(table); }

// ---- Reading ----

int choose_plan(sqlite3_vtab* vtab, sqlite3_index_info* info) {
  Table& table = table_of(vtab);
  if (table.definition().fault.empty()) return plan_query(table, table.definition(), *info);
  return guarded(&table.zErrMsg, [&] { table.storage().identity(); });  // which says why not
}

class TableCursor : public sqlite3_vtab_cursor {
 public:
  explicit TableCursor(sqlite3_vtab& table) : sqlite3_vtab_cursor{}, table_(table_of(&table)) {
    table_.storage().identity();  // refuses a newer format
  }

  void start(const Arguments& arguments) {
    neighbours_.reset();
    echoes_.remember(arguments);
    if (arguments[Term::reveal] != nullptr) return reveal_table(arguments[Term::reveal]);
    if (arguments[Term::queries] != nullptr) {
      neighbours_.emplace(table_, arguments);
    } else {
      if (!scan_) scan_.emplace(table_.storage());
      scan_->start(arguments);
    }
    advance();
  }

  void advance() {
    row_.reset();
    if (neighbours_) {
      row_ = neighbours_->next();
    } else if (const std::optional<int64_t> rowid = scan_ ? scan_->next() : std::nullopt) {
      row_ = Hit{.query = 0, .rowid = *rowid, .distance = 0};
    }
  }

  bool at_end() const { return !row_; }
  int64_t rowid() const { return row_ ? row_->rowid : 0; }

  void give(int position, sqlite3_context* result) {
    const Column column = table_.definition().column_at(position);
    if (column.role == Role::rowid) return sqlite3_result_int64(result, rowid());
    if (column.role == Role::vector || column.role == Role::scalar)
      return give_stored(column, result);
    if (!neighbours_ || !row_ || sqlite3_vtab_nochange(result) != 0) return;
    if (column.role == Role::distance) return sqlite3_result_double(result, row_->distance);
    if (column.role == Role::k) return echoes_.give(Term::k, result);
    if (column.role == Role::probes) return echoes_.give(Term::probes, result);
    if (column.role == Role::rerank) return echoes_.give(Term::rerank, result);
    if (column.role == Role::recall) return echoes_.give(Term::recall, result);
  }

 private:
  // See OpenTable. One row keeps its statement running.
  void reveal_table(sqlite3_value* pointer) {
    auto* place = static_cast<Table**>(sqlite3_value_pointer(pointer, OpenTable::kPointerType));
    row_.reset();
    if (place == nullptr) return;
    *place = &table_;
    row_.emplace();
  }

  void give_stored(Column column, sqlite3_context* result) {
    Query found = table_.storage().find_value(column, rowid());
    if (!found.step()) return;
    if (column.role == Role::scalar) return sqlite3_result_value(result, found.value(0));
    give_vector(result, table_.definition().vectors[column.number].element, found.blob(0));
  }

  Table& table_;
  std::optional<Scan> scan_;
  std::optional<Neighbours> neighbours_;
  std::optional<Hit> row_;
  Echoes echoes_;
};

// ---- The table's life ----

template <bool kIsNew>
int connect(sqlite3* db, void* connection, int count, const char* const* arguments,
            sqlite3_vtab** made, char** message) {
  return guarded(message, [&] {
    auto table = std::make_unique<Table>(db, *static_cast<SharedConnection*>(connection),
                                         std::span(arguments, count));
    if (kIsNew && !table->definition().fault.empty()) refuse(table->definition().fault);
    declare_columns(db, table->definition().declaration());
    sqlite3_vtab_config(db, SQLITE_VTAB_CONSTRAINT_SUPPORT, 1);
    sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS);
    if (kIsNew) table->create();
    *made = table.release();
  });
}

int disconnect(sqlite3_vtab* table) {
  delete &table_of(table);
  return SQLITE_OK;
}

int destroy(sqlite3_vtab* table) {
  const int code = guarded(&table->zErrMsg, [&] { table_of(table).drop(); });
  return code == SQLITE_OK ? disconnect(table) : code;
}

int end_transaction(sqlite3_vtab* table) {
  table_of(table).end_transaction();
  return SQLITE_OK;
}

int check_integrity(sqlite3_vtab* table, const char*, const char*, int, char** message) {
  return guarded(message, [&] {
    const std::optional<std::string> damage = find_damage(table_of(table));
    if (damage) *message = sqlite3_mprintf("%s", damage->c_str());
  });
}

constexpr ModuleVersion4 make_table_module() {
  ModuleVersion4 module{};
  module.iVersion = 4;
  module.xIntegrity = check_integrity;
  module.xCreate = connect<true>;
  module.xConnect = connect<false>;
  module.xDisconnect = disconnect;
  module.xDestroy = destroy;
  module.xRename = [](sqlite3_vtab* table, const char* name) {
    return guarded(&table->zErrMsg, [&] { table_of(table).rename(name); });
  };
  module.xShadowName = [](const char* suffix) { return ShadowTables::is_suffix(suffix) ? 1 : 0; };
  module.xBestIndex = choose_plan;
  set_cursor_methods<TableCursor>(module);
  module.xUpdate = [](sqlite3_vtab* table, int count, sqlite3_value** values,
                      sqlite3_int64* rowid) {
    return guarded(&table->zErrMsg,
                   [&] { *rowid = table_of(table).write(std::span(values, count)); });
  };
  module.xBegin = [](sqlite3_vtab*) { return SQLITE_OK; };  // without it the next are not called
  module.xSync = [](sqlite3_vtab* table) {
    return guarded(&table->zErrMsg, [&] { table_of(table).prepare_commit(); });
  };
  module.xCommit = end_transaction;
  module.xRollback = end_transaction;
  return module;
}

constexpr ModuleVersion4 kTableModule = make_table_module();

}  // namespace

const sqlite3_module& table_module() { return kTableModule; }

}  // namespace gpuann::sqlite
