#include "plugins/sqlite/base/statement.hpp"

#include <cmath>

#include "plugins/sqlite/base/reentry.hpp"

namespace gpuann::sqlite {
namespace {

[[noreturn]] void throw_last_error(sqlite3* db) {
  throw Error(sqlite3_extended_errcode(db), sqlite3_errmsg(db));
}

}  // namespace

std::string in_quotes(std::string_view name) {
  std::string spelled = "\"";
  for (const char letter : name) spelled.append(letter == '"' ? 2 : 1, letter);
  return spelled + '"';
}

Bytes bytes_of(sqlite3_value* blob) {
  const auto* data = static_cast<const std::byte*>(sqlite3_value_blob(blob));
  return {data, data != nullptr ? static_cast<size_t>(sqlite3_value_bytes(blob)) : 0};
}

std::string_view text_of(sqlite3_value* value) {
  const auto* data = reinterpret_cast<const char*>(sqlite3_value_text(value));
  return {data, data != nullptr ? static_cast<size_t>(sqlite3_value_bytes(value)) : 0};
}

std::optional<int64_t> as_integer(sqlite3_value* value) {
  const int type = sqlite3_value_numeric_type(value);
  if (type == SQLITE_INTEGER) return sqlite3_value_int64(value);
  if (type != SQLITE_FLOAT) return std::nullopt;
  const double number = sqlite3_value_double(value);
  if (number != std::trunc(number) || std::abs(number) >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(number);
}

OwnedValue copy_of(sqlite3_value* value) {
  OwnedValue copy(sqlite3_value_dup(value));
  if (!copy) throw std::bad_alloc();
  return copy;
}

bool Query::step() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) check(code);
  return code == SQLITE_ROW;
}

bool Query::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

int64_t Query::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

Bytes Query::blob(int column) const { return bytes_of(value(column)); }

// The connection's mutex is held in every callback, which makes a column's value safe to read.
sqlite3_value* Query::value(int column) const {
  return sqlite3_column_value(statement_.get(), column);
}

int Query::bind(int position, int64_t value) {
  return sqlite3_bind_int64(statement_.get(), position, value);
}

int Query::bind(int position, std::optional<int64_t> value) {
  return value ? bind(position, *value) : sqlite3_bind_null(statement_.get(), position);
}

int Query::bind(int position, Bytes value) {
  return sqlite3_bind_blob64(statement_.get(), position, value.data(), value.size(), SQLITE_STATIC);
}

int Query::bind(int position, std::string_view value) {
  return sqlite3_bind_text64(statement_.get(), position, value.data(), value.size(), SQLITE_STATIC,
                             SQLITE_UTF8);
}

int Query::bind(int position, Pointer value) {
  return sqlite3_bind_pointer(statement_.get(), position, value.address, value.type, nullptr);
}

int Query::bind(int position, sqlite3_value* value) {
  return sqlite3_bind_value(statement_.get(), position, value);
}

void Query::check(int code) const {
  if (code != SQLITE_OK) throw_last_error(sqlite3_db_handle(statement_.get()));
}

Statement::Statement(sqlite3* db, const std::string& sql, unsigned flags) {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v3(db, sql.c_str(), -1, flags, &prepared, nullptr) != SQLITE_OK) {
    throw_last_error(db);
  }
  statement_.reset(prepared);
}

// A trigger on a shadow table could call a function that leads back here.
sqlite3_stmt* Statement::idle() const {
  if (sqlite3_stmt_busy(statement_.get()) != 0) ReentryGuard::fail();
  return statement_.get();
}

}  // namespace gpuann::sqlite
