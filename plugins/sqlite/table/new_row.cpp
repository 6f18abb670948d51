#include "plugins/sqlite/table/new_row.hpp"

#include <algorithm>

#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

// An UPDATE hands back a vector that it leaves alone, which must pass whatever it looks like.
bool is_stored(Storage& storage, Column column, int64_t rowid, sqlite3_value* vector) {
  if (sqlite3_value_type(vector) != SQLITE_BLOB) return false;
  Query stored = storage.find_value(column, rowid);
  return stored.step() && std::ranges::equal(stored.blob(0), bytes_of(vector));
}

Blob read_new_vector(Storage& storage, int number, sqlite3_value* value,
                     std::optional<int64_t> old_rowid) {
  const std::vector<VectorColumn>& columns = storage.definition().vectors;
  const VectorColumn& column = columns[number];
  if (old_rowid && is_stored(storage, {Role::vector, number}, *old_rowid, value)) {
    return reread_vector(value, column);
  }
  if (columns.size() == 1) return read_vector(value, column, "the vector");
  return read_vector(value, column, text("the vector ", in_quotes(column.name)).c_str());
}

// A plain table may show its key after its vector, where sqlite-vec's shows it first. Neither value
// could be the other, so an INSERT that was written for that table can still fill this one.
void heed_order_of_sqlite_vec(const Definition& table, std::span<sqlite3_value*> values) {
  const auto is_vector = [](sqlite3_value* value) {
    const int type = sqlite3_value_type(value);
    return type == SQLITE_BLOB ||
           (type == SQLITE_TEXT && text_of(value).find('[') != std::string_view::npos);
  };
  if (table.is_plain() && table.shown[0].role == Role::vector && !is_vector(values[1]) &&
      is_vector(values[2])) {
    std::swap(values[1], values[2]);
  }
}

}  // namespace

// The new rowid comes before the columns. Of the rowid and its column, the one that the statement
// sets counts. A hidden column that it does not set is NULL.
NewRow::NewRow(Storage& storage, std::vector<sqlite3_value*> values,
               std::optional<int64_t> old_rowid)
    : rowid(old_rowid) {
  const Definition& table = storage.definition();
  if (!old_rowid) heed_order_of_sqlite_vec(table, values);
  std::vector<sqlite3_value*> given_vectors(table.vectors.size());
  scalars.resize(table.scalars.size());
  for (int position = -1; sqlite3_value * value : values) {
    const auto [role, number] = table.column_at(position++);
    if (role == Role::vector) {
      given_vectors[number] = value;
    } else if (role == Role::scalar) {
      scalars[number] = value;
    } else if (role == Role::rowid && (old_rowid || is_given(value))) {
      const int64_t given = read_integer(value, "the rowid");
      if (given != old_rowid) rowid = given;
    } else if (role == Role::command && !old_rowid && is_given(value)) {
      command = value;
    } else if (is_given(value)) {
      refuse("the hidden columns of a gpuann table belong to searches, and cannot be written",
             old_rowid ? ". An older SQLite writes them itself in UPDATE ... FROM with MATCH: "
                         "use WHERE rowid IN (SELECT rowid ... MATCH ...)"
                       : "");
    }
  }
  if (command != nullptr) {
    if (rowid || std::ranges::any_of(given_vectors, is_given) ||
        std::ranges::any_of(scalars, is_given)) {
      refuse("a command must be inserted alone");
    }
    return;
  }

  for (int number = 0; number < std::ssize(table.vectors); ++number) {
    vectors.push_back(read_new_vector(storage, number, given_vectors[number], old_rowid));
  }
  if (!old_rowid) number_key(storage);
  for (const ScalarColumn& column : table.scalars) {
    check_scalar(scalars[column.number], column);
    if (column.is_required && !is_given(scalars[column.number])) {
      throw Error(SQLITE_CONSTRAINT_NOTNULL,
                  text("NOT NULL constraint failed: ", storage.name().table, ".", column.name));
    }
  }
}

// The number becomes the rowid too, which keeps it from being chosen again.
void NewRow::number_key(Storage& storage) {
  const ScalarColumn* key = storage.definition().key();
  if (key == nullptr || !key->increments || is_given(scalars[key->number])) return;
  chosen_key_ = storage.next_key();
  scalars[key->number] = chosen_key_.get();
  if (!rowid) rowid = sqlite3_value_int64(chosen_key_.get());
}

}  // namespace gpuann::sqlite
