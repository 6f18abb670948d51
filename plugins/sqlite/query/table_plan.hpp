// Whether a query of a table is a search or a scan, and which of its terms the cursor gets.
#pragma once

#include "plugins/sqlite/storage/definition.hpp"

namespace gpuann::sqlite {

// Gives the result of xBestIndex.
int plan_query(sqlite3_vtab& table, const Definition& definition, sqlite3_index_info& info);

}  // namespace gpuann::sqlite
