// A table's part in PRAGMA integrity_check.
#pragma once

#include "plugins/sqlite/table/table.hpp"

namespace gpuann::sqlite {

// Reads all that the table has stored, and gives the first damage, if it finds any. A table that
// needs a newer plugin or library is not damaged.
std::optional<std::string> find_damage(Table& table);

}  // namespace gpuann::sqlite
