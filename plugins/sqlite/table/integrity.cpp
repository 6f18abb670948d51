#include "plugins/sqlite/table/integrity.hpp"

#include "plugins/sqlite/storage/code_origin.hpp"

namespace gpuann::sqlite {
namespace {

void read_everything(VectorStorage& storage) {
  const Definition& table = storage.table().definition();
  Index model;
  std::optional<CodeOrigin> origin;
  if (!storage.column().is_scanned()) {
    model = storage.load_model(create_context("cpu", 1));
    origin.emplace(model);
  }
  int64_t rows = 0;
  int64_t foreign = 0;
  storage.visit_rows([&](const StoredRow& row) {
    ++rows;
    row.vector();
    if (!origin) return;
    for (const int number : table.attributes) row.attribute(table.scalars[number]);
    if (row.has_code() && !origin->is_native(storage, row)) ++foreign;
  });
  const int64_t logged = storage.table().last_change().rows;
  if (rows != logged) storage.damaged(text("it has ", rows, " rows, but its log counts ", logged));
  if (foreign != 0) {
    storage.damaged(text("the codes of ", foreign, " rows were made under another model; searches ",
                         "use their vectors, and the command 'train' replaces them"));
  }
}

}  // namespace

std::optional<std::string> find_damage(Table& table) {
  try {
    if (table.storage().is_newer()) return std::nullopt;
    for (VectorStorage& column : table.vector_storages()) read_everything(column);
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
