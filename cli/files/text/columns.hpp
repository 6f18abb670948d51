// Choosing the columns of a table that hold the vectors or the ids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/files/source.hpp"

namespace gpuann::cli {

// What the first records show of one column.
struct Column {
  std::string name;  // empty if there is no header
  int64_t words = 0;
  int64_t lists = 0;
  int64_t numbers = 0;    // spoilt ones included
  int64_t fractions = 0;  // of those
  double last = 0;
  bool varies = false;
  bool counts_up = true;

  void see(std::string_view cell);

  bool is_filled() const { return words + lists + numbers > 0; }
  bool holds_lists() const { return lists > 0 && lists >= words + numbers; }
  bool holds_numbers() const { return numbers > 0 && numbers >= words && !holds_lists(); }
};

// Those that the user named, or else the only ones that could be meant; at least one.
std::vector<size_t> choose_columns(std::span<const Column> columns, const Source& source);

// Such as "columns 2 to 9 (x0 to x7)".
std::string describe_columns(std::span<const Column> columns, std::span<const size_t> run);

}  // namespace gpuann::cli
