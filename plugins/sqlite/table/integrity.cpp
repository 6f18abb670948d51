#include "plugins/sqlite/table/integrity.hpp"

#include <utility>

namespace gpuann::sqlite {
namespace {

void read_everything(Storage& storage) {
  const IndexFacts model(storage.load_model(create_context("cpu", 1)));
  int64_t rows = 0;
  storage.visit_rows([&](const StoredRow& row) {
    ++rows;
    std::vector<float> vector;
    row.append_vector(vector);
    if (!row.has_code()) return;
    std::vector<uint8_t> code;
    row.append_code(model.info.code_bytes, code);
    if (std::cmp_greater_equal(row.list(), model.options.lists)) {
      storage.damaged(text("row ", row.rowid(), " is in list ", row.list()));
    }
  });
  const int64_t logged = storage.last_change().rows;
  if (rows != logged) storage.damaged(text("it has ", rows, " rows, but its log counts ", logged));
}

}  // namespace

std::optional<std::string> find_damage(Storage& storage) {
  try {
    if (!storage.is_newer()) read_everything(storage);
  } catch (const LibraryError& error) {
    if (error.status() != GPUANN_UNAVAILABLE) throw;
  } catch (const Error& error) {
    const bool is_damage = error.code() == SQLITE_ERROR || (error.code() & 0xff) == SQLITE_CORRUPT;
    if (!is_damage) throw;
    return error.what();
  }
  return std::nullopt;
}

}  // namespace gpuann::sqlite
