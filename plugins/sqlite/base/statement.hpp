// The SQL that the plugin itself runs.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "plugins/sqlite/base/error.hpp"

namespace gpuann::sqlite {

using Bytes = std::span<const std::byte>;

// A name as SQL must spell it, whatever it holds.
std::string in_quotes(std::string_view name);

Bytes bytes_of(sqlite3_value* blob);
std::string_view text_of(sqlite3_value* value);

// The value, if an integer column would take it for an integer.
std::optional<int64_t> as_integer(sqlite3_value* value);

// False for NULL, and for no value at all.
inline bool is_given(sqlite3_value* value) {
  return value != nullptr && sqlite3_value_type(value) != SQLITE_NULL;
}

struct FreeValue {
  void operator()(sqlite3_value* value) const { sqlite3_value_free(value); }
};
using OwnedValue = std::unique_ptr<sqlite3_value, FreeValue>;

OwnedValue copy_of(sqlite3_value* value);

// An argument that only C code can see.
struct Pointer {
  void* address;
  const char* type;
};

// A span of these stands for as many arguments.
using Binding = std::variant<sqlite3_value*, Bytes>;

// One run of a statement, from its arguments to its last row.
class Query {
 public:
  template <class... Arguments>
  explicit Query(sqlite3_stmt* statement, const Arguments&... arguments) : statement_(statement) {
    [[maybe_unused]] int position = 0;
    (bind_next(position, arguments), ...);
  }

  // Moves to the next row, and gives false if there is none.
  bool step();

  // The columns of the present row.
  bool is_null(int column) const;
  int64_t integer(int column) const;
  Bytes blob(int column) const;
  sqlite3_value* value(int column) const;

 private:
  // A host may look at any statement's arguments, so none may point to bytes that are gone.
  struct Reset {
    void operator()(sqlite3_stmt* statement) const {
      sqlite3_reset(statement);
      sqlite3_clear_bindings(statement);
    }
  };

  template <class Argument>
  void bind_next(int& position, const Argument& argument) {
    if constexpr (std::is_convertible_v<Argument, std::span<const Binding>>) {
      for (const Binding& binding : argument) {
        check(std::visit([&](auto value) { return bind(++position, value); }, binding));
      }
    } else {
      check(bind(++position, argument));
    }
  }

  int bind(int position, int64_t value);
  int bind(int position, std::optional<int64_t> value);
  int bind(int position, Bytes value);             // not copied
  int bind(int position, std::string_view value);  // nor this
  int bind(int position, Pointer value);
  int bind(int position, sqlite3_value* value);
  void check(int code) const;

  std::unique_ptr<sqlite3_stmt, Reset> statement_;
};

class Statement {
 public:
  // `flags` are those of sqlite3_prepare_v3.
  Statement(sqlite3* db, const std::string& sql, unsigned flags = 0);

  // The statement must outlive the query.
  template <class... Arguments>
  Query run(const Arguments&... arguments) {
    return Query(idle(), arguments...);
  }

 private:
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };

  sqlite3_stmt* idle() const;

  std::unique_ptr<sqlite3_stmt, Finalize> statement_;
};

// Keeps the plugin's own inserts out of last_insert_rowid().
class LastRowidKeeper {
 public:
  explicit LastRowidKeeper(sqlite3* db) : db_(db), rowid_(sqlite3_last_insert_rowid(db)) {}
  LastRowidKeeper(const LastRowidKeeper&) = delete;
  ~LastRowidKeeper() { sqlite3_set_last_insert_rowid(db_, rowid_); }

 private:
  sqlite3* db_;
  int64_t rowid_;
};

}  // namespace gpuann::sqlite
