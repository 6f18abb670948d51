#include "plugins/sqlite/table/open_table.hpp"

#include "plugins/sqlite/base/reentry.hpp"
#include "plugins/sqlite/storage/tokens.hpp"

namespace gpuann::sqlite {
namespace {

Statement prepare_opening(sqlite3* db, sqlite3_value* name, sqlite3_value* schema) {
  if (sqlite3_value_type(name) != SQLITE_TEXT) refuse("the name of the table must be text");
  const std::string table =
      text(is_given(schema) ? in_quotes(text_of(schema)) + "." : "", in_quotes(text_of(name)));
  try {
    return {db, text("SELECT 1 FROM ", table, " WHERE distance = ?")};
  } catch (const Error& error) {
    if (!std::string_view(error.what()).starts_with("no such column")) throw;
    refuse(table, " is not a gpuann table");
  }
}

}  // namespace

OpenTable::OpenTable(sqlite3* db, sqlite3_value* name, sqlite3_value* schema)
    : statement_(prepare_opening(db, name, schema)),
      query_(statement_.run(Pointer{&table_, kPointerType})) {
  const ReentryGuard guard;  // the name may be that of a view which searches itself
  if (!query_.step() || table_ == nullptr) {
    refuse(in_quotes(text_of(name)), " is not a gpuann table");
  }
}

int OpenTable::vector_column(sqlite3_value* name) const {
  if (!is_given(name)) return 0;
  const std::string wanted(text_of(name));
  const std::vector<VectorColumn>& columns = table_->definition().vectors;
  for (int number = 0; number < std::ssize(columns); ++number) {
    if (same_name(wanted, columns[number].name.c_str())) return number;
  }
  refuse("the table has no vector column ", in_quotes(wanted));
}

}  // namespace gpuann::sqlite
