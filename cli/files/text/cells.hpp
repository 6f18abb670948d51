// What one cell of a table holds.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace gpuann::cli {

enum class Cell : uint8_t {
  empty,
  words,
  spoilt,  // it stands where a number should, such as NA, 12% or 1,234.5
  integer,
  fraction,
  list,
};

constexpr bool is_number(Cell cell) { return cell == Cell::integer || cell == Cell::fraction; }
constexpr bool is_value(Cell cell) { return cell >= Cell::spoilt; }

// These take cells that have been trimmed.
std::string_view trimmed(std::string_view cell);
Cell classify(std::string_view cell);

// With a decimal point or a decimal comma.
std::optional<double> number_in(std::string_view cell);

// Also takes 1.200e+01, as numpy.savetxt writes it, if no digit can have been lost.
int64_t id_in(std::string_view cell);

// A list is such as [1,2,3], {1,2,3} or [1 2 3]; or three numbers or more with no brackets.
bool opens_list(std::string_view cell);
bool closes_list(std::string_view cell);
std::vector<std::string_view> items_of(std::string_view list);

}  // namespace gpuann::cli
