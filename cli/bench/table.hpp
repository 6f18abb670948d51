// Text tables with right-aligned columns.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cli/text.hpp"

namespace gpuann::cli {

using TableRow = std::vector<std::string>;

inline std::string format_table(const std::vector<TableRow>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const TableRow& row : rows) {
    for (size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], row[c].size());
  }
  std::string table;
  for (const TableRow& row : rows) {
    for (size_t c = 0; c < row.size(); ++c) {
      table += text(std::setw(widths[c]), row[c], c + 1 < row.size() ? "  " : "\n");
    }
  }
  return table;
}

}  // namespace gpuann::cli
