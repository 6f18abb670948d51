#include "plugins/sqlite/storage/vector_storage.hpp"

#include "plugins/common/training.hpp"

namespace gpuann::sqlite {
namespace {

// SQLite limits the length of a value, and hosts lower that limit. No vector is longer than this.
constexpr size_t kModelPieceBytes = 64 << 10;

// The numbers that each column has for the pieces of its model.
constexpr int64_t kPiecesPerColumn = int64_t{1} << 32;

std::string select_rows(const Definition& table, const VectorColumn& column) {
  std::string sql = "SELECT id, vector#, list#, code#";
  for (int attribute = 0; attribute < column.options.attributes; ++attribute) {
    sql += text(", value", numbered(table.attributes[attribute]));
  }
  return sql + " FROM {vectors} LEFT JOIN {codes} USING (id)";
}

}  // namespace

VectorStorage::VectorStorage(Storage& table, int number)
    : table_(table),
      number_(number),
      rows_sql_(select_rows(table.definition(), column())),
      row_sql_(rows_sql_ + " WHERE id = ?") {}

// ---- Rows ----

template <class... Arguments>
bool VectorStorage::visit_results(const RowVisitor& visit, const char* sql,
                                  const Arguments&... arguments) {
  bool found = false;
  for (Query rows = run(sql, arguments...); rows.step(); found = true) visit({*this, rows});
  return found;
}

void VectorStorage::visit_rows(const RowVisitor& visit) { visit_results(visit, rows_sql_.c_str()); }

bool VectorStorage::visit_row(int64_t rowid, const RowVisitor& visit) {
  return visit_results(visit, row_sql_.c_str(), rowid);
}

void VectorStorage::visit_rows_changed_after(int64_t change, const RowVisitor& visit) {
  visit_results(visit,
                "SELECT id, vector#, NULL, NULL FROM {vectors} "
                "WHERE id IN (SELECT id FROM {changes} WHERE number > ?)",
                change);
}

void VectorStorage::visit_untagged_rows(int64_t most, const RowVisitor& visit) {
  visit_results(visit,
                "SELECT id, vector#, list#, code# FROM {codes} CROSS JOIN {vectors} USING (id) "
                "WHERE ifnull(list#, 0) >> 32 = 0 AND code# IS NOT NULL LIMIT ?",
                most);
}

// ---- The model ----

Index VectorStorage::load_model(const Context& context) {
  if (info().trained_rows != 0) return load_trained_model(context);
  auto flat = sized<gpuann_index_options>();
  flat.kind = GPUANN_KIND_FLAT;
  flat.metric = column().options.metric;
  flat.attributes = column().options.attributes;
  return create_index(context, column().dimension, flat);
}

int64_t VectorStorage::first_piece() const { return number_ * kPiecesPerColumn; }

std::vector<std::byte> VectorStorage::read_model() {
  std::vector<std::byte> model;
  Query pieces = run("SELECT piece FROM {model} WHERE number >= ? AND number < ? ORDER BY number",
                     first_piece(), first_piece() + kPiecesPerColumn);
  while (pieces.step()) {
    const Bytes piece = pieces.blob(0);
    model.insert(model.end(), piece.begin(), piece.end());
  }
  if (model.empty()) damaged("its model is missing");
  return model;
}

Index VectorStorage::load_trained_model(const Context& context) {
  const std::vector<std::byte> model = read_model();
  auto changed = sized<gpuann_index_options>();
  // A model of release 1.0 does not say whether its probes were named, but the definition does.
  changed.probes = column().options.probes;
  gpuann_index* loaded = nullptr;
  try {
    call(&gpuann_api::index_load_memory, context.get(), model.data(), model.size(), &changed,
         &loaded, nullptr);
  } catch (const LibraryError& error) {
    if (error.status() == GPUANN_CORRUPT_DATA) damaged(error.what());
    throw;
  }
  Index index(loaded);
  const auto [found, options] = IndexFacts(index);
  if (found.dimension != column().dimension || options.metric != column().options.metric ||
      options.attributes != column().options.attributes || options.vector_type != GPUANN_TYPE_F32 ||
      found.code_bytes == 0 || found.rows != 0) {
    damaged("its model is another table's");
  }
  return index;
}

// The first write is the longest, so if SQLite refuses one for its length, nothing has changed.
void VectorStorage::replace_model(const Index& trained) {
  const std::vector<std::byte> model = plugin::save_model(Library(), trained.get());
  int64_t pieces = 0;
  for (Bytes rest = model; !rest.empty(); ++pieces) {
    const Bytes piece = rest.first(std::min(rest.size(), kModelPieceBytes));
    run("INSERT OR REPLACE INTO {model} VALUES (?, ?)", first_piece() + pieces, piece).step();
    rest = rest.subspan(piece.size());
  }
  start_generation(pieces, table_.last_change().rows);
}

void VectorStorage::discard_model() { start_generation(0, 0); }

void VectorStorage::start_generation(int64_t kept_pieces, int64_t trained_rows) {
  run("DELETE FROM {model} WHERE number >= ? AND number < ?", first_piece() + kept_pieces,
      first_piece() + kPiecesPerColumn)
      .step();
  const bool is_alone = table_.definition().vectors.size() == 1;
  run(is_alone ? "DELETE FROM {codes}" : "UPDATE {codes} SET list# = NULL, code# = NULL").step();
  const Change first = table_.log(table_.last_change(), 0, 0);
  run("UPDATE {info} SET generation# = ?, trained_rows# = ?, trained_through# = ?, "
      "encoded_through# = 0, probes = 0, rerank_factor = 0",
      new_stamp(), trained_rows, first.number)
      .step();
  table_.trim_log(0);
}

// ---- Codes ----

void VectorStorage::put_code(int64_t rowid, uint32_t tag, uint32_t list, Bytes code) {
  run("INSERT INTO {codes}(id, list#, code#) VALUES (?1, ?2, ?3) "
      "ON CONFLICT DO UPDATE SET list# = ?2, code# = ?3",
      rowid, int64_t{tag} << 32 | list, code)
      .step();
}

std::optional<uint32_t> VectorStorage::first_tag() {
  Query first = run("SELECT list# >> 32 FROM {codes} WHERE code# IS NOT NULL ORDER BY id LIMIT 1");
  if (!first.step()) return std::nullopt;
  return static_cast<uint32_t>(first.integer(0));
}

void VectorStorage::mark_encoded() {
  run("UPDATE {info} SET encoded_through# = ?", table_.last_change().number).step();
}

}  // namespace gpuann::sqlite
