// What an INSERT or an UPDATE gives for a row.
#pragma once

#include "plugins/sqlite/storage/storage.hpp"

namespace gpuann::sqlite {

struct NewRow {
  // `values` are those of xUpdate after the old rowid. Refuses any that the table cannot hold.
  NewRow(Storage& storage, std::vector<sqlite3_value*> values, std::optional<int64_t> old_rowid);

  std::optional<int64_t> rowid;
  std::vector<Blob> vectors;
  std::vector<sqlite3_value*> scalars;
  sqlite3_value* command = nullptr;  // with which the others are empty

 private:
  void number_key(Storage& storage);

  OwnedValue chosen_key_;
};

}  // namespace gpuann::sqlite
