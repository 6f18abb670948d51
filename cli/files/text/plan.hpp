// Which lines and columns of a table hold the matrix, judged from its first records.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/files/source.hpp"
#include "cli/files/text/records.hpp"

namespace gpuann::cli {

struct TablePlan {
  uint64_t first_line = 0;      // of the data, below any titles and header
  size_t width = 0;             // cells in a record
  std::vector<size_t> columns;  // those to read
  bool lists = false;           // whether they hold lists, or else numbers
  std::string remark;           // tells the user what was left out
};

// Fails with the flag that would settle it, if the table could be read in two ways.
TablePlan plan_table(const std::vector<Record>& records, const Source& source);

// Such as "# made on Monday", or psql's "(3 rows)".
bool is_comment(const Record& record, size_t width);

}  // namespace gpuann::cli
