// Fuzzes the SQLite plugin's parsers, through SQL on databases in memory. After a first byte of 'd'
// an input is the arguments of CREATE VIRTUAL TABLE, and after any other it is a vector.
#include <sqlite3.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "plugins/common/library.h"

// The library is part of this program.
const gpuann_api* plugin_open_library(gpuann_error*) { return gpuann_get_api(GPUANN_API_VERSION); }

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int sqlite3_gpuannsqlite_init(sqlite3*, char**, const sqlite3_api_routines*);

namespace {

class Database {
 public:
  explicit Database(const char* script = "") {
    sqlite3_auto_extension(reinterpret_cast<void (*)()>(sqlite3_gpuannsqlite_init));
    sqlite3* db = nullptr;
    sqlite3_open(":memory:", &db);
    db_.reset(db);
    require("SELECT gpuann_set_device('cpu', 1)");
    require(script);
  }

  void require(const char* script) const {
    if (sqlite3_exec(db_.get(), script, nullptr, nullptr, nullptr) != SQLITE_OK) fail(script);
  }

  // Runs the first statement, with `value` for any parameter. Gives false if it is refused.
  bool attempt(const std::string& sql, std::string_view value = "", bool as_blob = false) const {
    sqlite3_stmt* statement = nullptr;
    int code = sqlite3_prepare_v2(db_.get(), sql.c_str(), -1, &statement, nullptr);
    if (code == SQLITE_OK) {
      const auto size = static_cast<int>(value.size());
      as_blob ? sqlite3_bind_blob(statement, 1, value.data(), size, SQLITE_STATIC)
              : sqlite3_bind_text(statement, 1, value.data(), size, SQLITE_STATIC);
      while (sqlite3_step(statement) == SQLITE_ROW) {
        if (sqlite3_column_name(statement, 0) == std::string_view("is_wrong")) fail(sql);
      }
      code = sqlite3_finalize(statement);
    }
    if (code == SQLITE_NOMEM || code == SQLITE_MISUSE) fail(sql);
    return code == SQLITE_OK;
  }

 private:
  [[noreturn]] void fail(const std::string& sql) const {
    throw std::logic_error(sql + ": " + sqlite3_errmsg(db_.get()));
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> db_{nullptr, sqlite3_close};
};

void declare(std::string_view arguments) {
  const std::string sql = "CREATE VIRTUAL TABLE t USING gpuann(" + std::string(arguments) + ")";
  if (const Database db; db.attempt(sql)) {
    db.require("SELECT * FROM t; ALTER TABLE t RENAME TO u; SELECT gpuann_info('u'); DROP TABLE u");
  }

  // A file may declare one thing and have the shadow tables of another.
  const Database db(
      "CREATE VIRTUAL TABLE t USING gpuann(v float[4], label integer);"
      "INSERT INTO t VALUES (1, '[1, 2, 3, 4]', 7); PRAGMA writable_schema = ON");
  db.attempt("UPDATE sqlite_schema SET sql = ? WHERE name = 't'", sql);
  db.require("PRAGMA writable_schema = RESET");
  for (const char* use : {"SELECT * FROM t", "SELECT * FROM gpuann_search('t', '[[1,1,1,1]]', 1)",
                          "DELETE FROM t", "DROP TABLE t"}) {
    db.attempt(use);
  }
}

void give_vector(std::string_view vector) {
  static const Database db(
      "CREATE VIRTUAL TABLE t USING gpuann(f float[4] distance_metric=cosine, i int8[4], b bit[8]);"
      "INSERT INTO t VALUES (1, '[1, 2, 3, 4]', '[1, 2, 3, 4]', x'0f')");
  for (const char* sql : {
           "SELECT 1 AS is_wrong WHERE vec_f32(gpuann_to_json(vec_f32(?1))) != vec_f32(?1)",
           "SELECT 1 AS is_wrong WHERE vec_int8(gpuann_to_json(vec_int8(?1))) != vec_int8(?1)",
           "SELECT 1 AS is_wrong WHERE vec_bit(gpuann_to_json(vec_bit(?1))) != vec_bit(?1)",
           "SELECT vec_to_json(?1), vec_quantize_int8(?1, 'unit'), vec_normalize(?1)",
           "SELECT 1 AS is_wrong WHERE NOT EXISTS (SELECT 1 FROM t WHERE f MATCH ? AND k = 1)",
           "SELECT 1 AS is_wrong WHERE NOT EXISTS (SELECT 1 FROM t WHERE i MATCH ? AND k = 1)",
           "SELECT * FROM gpuann_search('t', ?, 1) WHERE gpuann_column = 'f'",
           "SELECT * FROM gpuann_search('t', ?, 1) WHERE gpuann_column = 'b'",
       }) {
    for (const bool as_blob : {false, true}) db.attempt(sql, vector, as_blob);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (size > 0) (input[0] == 'd' ? declare : give_vector)(input.substr(1));
  return 0;
}
