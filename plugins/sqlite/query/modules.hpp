// What the plugin adds to a connection.
#pragma once

#include "plugins/sqlite/cache/connection.hpp"
#include "plugins/sqlite/query/plan.hpp"

namespace gpuann::sqlite {

// The plugin may run in a newer SQLite than it was built with. An older one ignores the addition.
#if SQLITE_VERSION_NUMBER >= 3044000
using ModuleVersion4 = sqlite3_module;
#else
struct ModuleVersion4 : sqlite3_module {
  // NOLINTNEXTLINE(readability-identifier-naming)
  int (*xIntegrity)(sqlite3_vtab*, const char*, const char*, int, char**);
};
#endif

// The module gpuann. Its client data is a SharedConnection.
const sqlite3_module& table_module();

// The table-valued function gpuann_search.
const sqlite3_module& search_module();

struct Function {
  const char* name;
  int arguments;
  int flags;
  void (*call)(sqlite3_context*, int, sqlite3_value**);  // its user data is a SharedConnection
};

// The gpuann_* functions, and those named after sqlite-vec's.
std::span<const Function> scalar_functions();
std::span<const Function> vec_functions();

using Values = std::span<sqlite3_value*>;

// The `call` of a function that throws.
template <void (*kFunction)(sqlite3_context*, Values)>
void call_guarded(sqlite3_context* context, int count, sqlite3_value** values) {
  char* message = nullptr;
  const int code = guarded(&message, [&] { kFunction(context, Values(values, count)); });
  if (code == SQLITE_OK) return;
  if (message != nullptr) sqlite3_result_error(context, message, -1);
  sqlite3_result_error_code(context, code);
  sqlite3_free(message);
}

inline void give_text(sqlite3_context* result, std::string_view text) {
  sqlite3_result_text64(result, text.data(), text.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

inline void give_vector(sqlite3_context* result, Element element, Bytes vector) {
  sqlite3_result_blob64(result, vector.data(), vector.size(), SQLITE_TRANSIENT);
  sqlite3_result_subtype(result, static_cast<unsigned>(element));
}

// Fills in the methods that read, from a class with `start`, `advance`, `at_end`, `rowid` and
// `give`, which is constructed from its sqlite3_vtab.
template <class Cursor>
constexpr void set_cursor_methods(sqlite3_module& module) {
  module.xOpen = [](sqlite3_vtab* table, sqlite3_vtab_cursor** cursor) {
    return guarded(&table->zErrMsg, [&] { *cursor = new Cursor(*table); });
  };
  module.xClose = [](sqlite3_vtab_cursor* cursor) {
    delete static_cast<Cursor*>(cursor);
    return SQLITE_OK;
  };
  module.xFilter = [](sqlite3_vtab_cursor* cursor, int number, const char* plan, int,
                      sqlite3_value** values) {
    return guarded(&cursor->pVtab->zErrMsg, [&] {
      static_cast<Cursor*>(cursor)->start({number, plan, values});
    });
  };
  module.xNext = [](sqlite3_vtab_cursor* cursor) {
    return guarded(&cursor->pVtab->zErrMsg, [&] { static_cast<Cursor*>(cursor)->advance(); });
  };
  module.xEof = [](sqlite3_vtab_cursor* cursor) {
    return static_cast<Cursor*>(cursor)->at_end() ? 1 : 0;
  };
  module.xColumn = [](sqlite3_vtab_cursor* cursor, sqlite3_context* result, int column) {
    return guarded(&cursor->pVtab->zErrMsg,
                   [&] { static_cast<Cursor*>(cursor)->give(column, result); });
  };
  module.xRowid = [](sqlite3_vtab_cursor* cursor, sqlite3_int64* rowid) {
    *rowid = static_cast<Cursor*>(cursor)->rowid();
    return SQLITE_OK;
  };
}

inline void declare_columns(sqlite3* db, const std::string& declaration) {
  const int code = sqlite3_declare_vtab(db, declaration.c_str());
  if (code != SQLITE_OK) throw Error(code, sqlite3_errmsg(db));
}

}  // namespace gpuann::sqlite
