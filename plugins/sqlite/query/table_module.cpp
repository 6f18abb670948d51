// CREATE VIRTUAL TABLE ... USING gpuann: SQLite's methods, the planning, and the cursor.
#include "plugins/sqlite/query/modules.hpp"
#include "plugins/sqlite/query/rows.hpp"

namespace gpuann::sqlite {
namespace {

Table& table_of(sqlite3_vtab* table) { return *static_cast<Table*>(table); }

// ---- Planning ----

std::optional<Term> classify(Column column, int operation) {
  const auto bound = [column](Term of_rowid, Term of_distance) -> std::optional<Term> {
    if (column == Column::rowid) return of_rowid;
    if (column == Column::distance) return of_distance;
    if (column == Column::k) refuse("k takes only =, as in k = 10");
    return std::nullopt;
  };
  switch (operation) {
    case SQLITE_INDEX_CONSTRAINT_LIMIT:
      return Term::limit;
    case SQLITE_INDEX_CONSTRAINT_OFFSET:
      return Term::offset;
    case SQLITE_INDEX_CONSTRAINT_GT:
      return bound(Term::rowid_from, Term::distance_above);
    case SQLITE_INDEX_CONSTRAINT_GE:
      return bound(Term::rowid_from, Term::distance_from);
    case SQLITE_INDEX_CONSTRAINT_LT:
    case SQLITE_INDEX_CONSTRAINT_LE:
      return bound(Term::rowid_to, Term::distance_to);
    case SQLITE_INDEX_CONSTRAINT_MATCH:
      if (column != Column::vector) refuse("MATCH needs the vector column on its left");
      return Term::queries;
    case SQLITE_INDEX_CONSTRAINT_EQ:
      if (column == Column::rowid) return Term::rowid_equal;
      if (column == Column::k) return Term::k;
      if (column == Column::probes) return Term::probes;
      if (column == Column::rerank) return Term::rerank;
      if (column == Column::command) return Term::command;
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

void plan_search(Planner& planner) {
  if (planner.count(Term::queries) > 1) refuse("a search takes one MATCH; see gpuann_search");
  planner.take_search();
  for (const Term term : {Term::distance_above, Term::distance_from, Term::distance_to}) {
    planner.take_hint(term);
  }
  if (planner.take_hint(Term::limit)) planner.take_hint(Term::offset);
}

// The planner needs only the order of the costs.
void plan_scan(Planner& planner, sqlite3_index_info& info) {
  constexpr int64_t kManyRows = 1 << 20;
  constexpr double kCostOfRow = 10;
  int64_t rows = 1;
  if (planner.count(Term::command) != 0) {
    planner.take_argument(Term::command);
  } else if (!planner.take_hint(Term::rowid_equal) && !planner.take_hint(Term::rowid_in)) {
    rows = kManyRows;
    if (planner.take_hint(Term::rowid_from)) rows /= 4;
    if (planner.take_hint(Term::rowid_to)) rows /= 4;
  }
  planner.take_hint(Term::k);  // to refuse it, if SQLite does choose this plan
  info.estimatedRows = rows;
  info.estimatedCost = kCostOfRow * static_cast<double>(rows);
}

int plan_query(sqlite3_vtab* table, sqlite3_index_info* info) {
  const Definition& definition = table_of(table).definition();
  const auto classify_at = [&definition](int position, int operation) {
    return classify(definition.column_at(position), operation);
  };
  return Planner::plan(*table, *info, classify_at, [&definition, info](Planner& planner) {
    const bool is_search = planner.count(Term::queries) != 0;
    if (is_search) {
      plan_search(planner);
    } else {
      plan_scan(planner, *info);
    }
    const Column order = is_search ? Column::distance : Column::rowid;
    info->orderByConsumed = info->nOrderBy == 1 && info->aOrderBy[0].desc == 0 &&
                            definition.column_at(info->aOrderBy[0].iColumn) == order;
  });
}

// ---- Reading ----

class TableCursor : public sqlite3_vtab_cursor {
 public:
  explicit TableCursor(sqlite3_vtab& table) : sqlite3_vtab_cursor{}, table_(table_of(&table)) {
    table_.storage().info();
  }

  void start(const Arguments& arguments) {
    neighbours_.reset();
    echoes_.remember(arguments);
    if (arguments[Term::command] != nullptr) return reveal_table(arguments[Term::command]);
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
    if (column == Column::rowid) return sqlite3_result_int64(result, rowid());
    if (column == Column::vector) return give_vector(result);
    if (!neighbours_ || !row_ || sqlite3_vtab_nochange(result) != 0) return;
    if (column == Column::distance) return sqlite3_result_double(result, row_->distance);
    if (column == Column::k) return echoes_.give(Term::k, result);
    if (column == Column::probes) return echoes_.give(Term::probes, result);
    if (column == Column::rerank) return echoes_.give(Term::rerank, result);
  }

 private:
  // See OpenTable. One row keeps its statement running.
  void reveal_table(sqlite3_value* command) {
    auto* place = static_cast<Table**>(sqlite3_value_pointer(command, OpenTable::kPointerType));
    row_.reset();
    if (place == nullptr) return;
    *place = &table_;
    row_.emplace();
  }

  void give_vector(sqlite3_context* result) {
    Query found = table_.storage().find_vector(rowid());
    if (!found.step()) return;
    const Bytes vector = found.blob(0);
    sqlite3_result_blob64(result, vector.data(), vector.size(), SQLITE_TRANSIENT);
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

constexpr sqlite3_module make_table_module() {
  sqlite3_module module{};
  module.iVersion = 3;
  module.xCreate = connect<true>;
  module.xConnect = connect<false>;
  module.xDisconnect = disconnect;
  module.xDestroy = destroy;
  module.xRename = [](sqlite3_vtab* table, const char* name) {
    return guarded(&table->zErrMsg, [&] { table_of(table).rename(name); });
  };
  module.xShadowName = [](const char* suffix) { return Storage::is_suffix(suffix) ? 1 : 0; };
  module.xBestIndex = plan_query;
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

constexpr sqlite3_module kTableModule = make_table_module();

}  // namespace

const sqlite3_module& table_module() { return kTableModule; }

}  // namespace gpuann::sqlite
