// Splitting a table's text into records and cells.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuann::cli {

struct Dialect {
  char delimiter = ',';  // a space stands for any run of blanks
  bool quoted = true;    // as in RFC 4180; otherwise a quotation mark is like any other character
};

struct Record {
  uint64_t line = 0;               // on which it starts, from 1
  uint64_t empty_line = 0;         // that of the first empty record since the last, if any
  std::vector<std::string> cells;  // trimmed. A list in brackets is one, even if it is not quoted
};

// Skips records whose cells are all empty, and stops if `use` gives false.
void for_each_record(std::string_view table, Dialect dialect,
                     const std::function<bool(const Record&)>& use);

// The first records, from which the rest is judged.
std::vector<Record> first_records(std::string_view table, Dialect dialect);

// The dialect that finds the most numbers in those; of equals, the one with the earliest delimiter.
Dialect find_dialect(std::string_view table, std::string_view delimiters);

}  // namespace gpuann::cli
