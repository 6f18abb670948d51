// The entry point, which SQLite finds by the name of the file.
#include <mutex>

#include "plugins/sqlite/query/modules.hpp"

SQLITE_EXTENSION_INIT1

namespace gpuann::sqlite {
namespace {

constexpr int kOldestSqlite = 3'038'000;  // the first to hand over all the values of IN
static_assert(SQLITE_VERSION_NUMBER >= kOldestSqlite,
              "the plugin needs the headers of SQLite 3.38");

// A process can hold several copies of SQLite, but the plugin has one table of their functions.
bool adopt(const sqlite3_api_routines* routines) {
  static std::once_flag once;
  std::call_once(once, [routines] { sqlite3_api = routines; });
  return sqlite3_api == routines;
}

void release(void* connection) { delete static_cast<SharedConnection*>(connection); }

void extend(sqlite3* db) {
  if (sqlite3_libversion_number() < kOldestSqlite) {
    refuse("gpuann needs SQLite 3.38 or later, but this is ", sqlite3_libversion());
  }
  limits();  // a missing library must fail now

  const auto check = [db](int code) {
    if (code != SQLITE_OK) throw Error(code, sqlite3_errmsg(db));
  };
  const SharedConnection connection = Connection::of(db);
  for (const std::span<const Function> functions : {scalar_functions(), vec_functions()}) {
    for (const Function& function : functions) {
      check(sqlite3_create_function_v2(
          db, function.name, function.arguments, SQLITE_UTF8 | function.flags,
          new SharedConnection(connection), function.call, nullptr, nullptr, release));
    }
  }
  check(sqlite3_create_module_v2(db, "gpuann", &table_module(), new SharedConnection(connection),
                                 release));
  check(sqlite3_create_module(db, "gpuann_search", &search_module(), nullptr));
}

}  // namespace
}  // namespace gpuann::sqlite

extern "C" int sqlite3_gpuannsqlite_init(sqlite3* db, char** message,
                                         const sqlite3_api_routines* routines) {
  if (!gpuann::sqlite::adopt(routines)) {
    *message = routines->mprintf("gpuann already serves another copy of SQLite in this process");
    return SQLITE_ERROR;
  }
  return gpuann::sqlite::guarded(message, [db] { gpuann::sqlite::extend(db); });
}
