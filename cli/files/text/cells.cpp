#include "cli/files/text/cells.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNoBreakSpace = "\u00a0";
constexpr std::string_view kMinusSign = "\u2212";

template <class Number>
std::optional<Number> whole_of(std::string_view digits) {
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) return {};
  return value;
}

bool is_spoilt(std::string_view cell) {
  constexpr std::string_view kMissing[] = {"NA",   "N/A",  "n/a", "#N/A", "<NA>", "NULL",
                                           "null", "None", "\\N", "-",    "?"};
  if (std::ranges::find(kMissing, cell) != std::end(kMissing)) return true;
  if (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'))) return true;  // #REF!
  const auto is_letter = [](char c) { return c != 'e' && c != 'E' && std::isalpha(c & 0xff) != 0; };
  return cell.find_first_of(kDigits) != kNowhere && std::isalpha(cell[0] & 0xff) == 0 &&
         cell[0] != '_' && std::ranges::none_of(cell, is_letter);
}

bool is_bare_list(std::string_view cell) {
  if (cell.find('\t') != kNowhere || cell.find_first_of(", ") == kNowhere) return false;
  const std::vector<std::string_view> items = items_of(cell);
  return items.size() >= 3 &&
         std::ranges::all_of(items, [](std::string_view item) { return !!number_in(item); });
}

}  // namespace

std::string_view trimmed(std::string_view cell) {
  for (size_t size = kNowhere; size != cell.size();) {
    size = cell.size();
    cell.remove_prefix(std::min(cell.find_first_not_of(kBlanks), cell.size()));
    cell = cell.substr(0, cell.find_last_not_of(kBlanks) + 1);
    if (cell.starts_with(kNoBreakSpace)) cell.remove_prefix(kNoBreakSpace.size());
    if (cell.ends_with(kNoBreakSpace)) cell.remove_suffix(kNoBreakSpace.size());
  }
  return cell;
}

Cell classify(std::string_view cell) {
  if (cell.empty()) return Cell::empty;
  if (whole_of<int64_t>(cell)) return Cell::integer;
  if (number_in(cell)) return Cell::fraction;
  if (opens_list(cell) || is_bare_list(cell)) return Cell::list;
  return is_spoilt(cell) ? Cell::spoilt : Cell::words;
}

std::optional<double> number_in(std::string_view cell) {
  if (const auto plain = whole_of<double>(cell)) return plain;
  // As NumPy 2 prints the elements of a list.
  for (const std::string_view opening : {"np.float16(", "np.float32(", "np.float64("}) {
    if (!cell.starts_with(opening) || !cell.ends_with(')')) continue;
    return whole_of<double>(cell.substr(opening.size(), cell.size() - opening.size() - 1));
  }
  std::string respelt(cell);
  if (const size_t comma = respelt.find(','); comma != kNowhere) {
    if (comma + 1 == respelt.size() || kDigits.find(respelt[comma + 1]) == kNowhere) return {};
    respelt[comma] = '.';
  }
  for (size_t at; (at = respelt.find(kMinusSign)) != kNowhere;) {
    respelt.replace(at, kMinusSign.size(), "-");
  }
  return whole_of<double>(respelt);
}

int64_t id_in(std::string_view cell) {
  if (const auto id = whole_of<int64_t>(cell)) return *id;
  const std::optional<double> number = number_in(cell);
  if (!number || *number != std::floor(*number)) {
    fail(excerpt(cell), " is not an integer, as an id must be; number the rows, and keep their ",
         "names beside the index");
  }
  if (cell.find_first_of(".,eE") == kNowhere) {
    fail("id ", excerpt(cell), " is too large: ids are below 2^63");
  }
  const auto digits = std::ranges::count_if(cell.substr(0, cell.find_first_of("eE")),
                                            [](char c) { return kDigits.find(c) != kNowhere; });
  if (std::abs(*number) >= std::min(0x1p53, std::pow(10.0, digits))) {
    fail("id ", excerpt(cell), " may have lost digits; write the ids as plain integers");
  }
  return static_cast<int64_t>(*number);
}

bool opens_list(std::string_view cell) {
  if (!cell.starts_with('[') && !cell.starts_with('{')) return false;
  const std::string_view rest = trimmed(cell.substr(1));
  const std::string_view first = rest.substr(0, rest.find_first_of(", \t\r\n]}"));
  return first.empty() ? cell.starts_with('[') : number_in(first).has_value();
}

bool closes_list(std::string_view cell) { return cell.ends_with(']') || cell.ends_with('}'); }

std::vector<std::string_view> items_of(std::string_view list) {
  if (list.starts_with('[') || list.starts_with('{')) {
    if (!closes_list(list)) fail("the list ", excerpt(list), " has no closing bracket");
    list = trimmed(list.substr(1, list.size() - 2));
  }
  const bool commas = list.find(',') != kNowhere;
  std::vector<std::string_view> items;
  while (!list.empty()) {
    const size_t end = std::min(commas ? list.find(',') : list.find_first_of(kBlanks), list.size());
    items.push_back(trimmed(list.substr(0, end)));
    list = trimmed(list.substr(std::min(end + 1, list.size())));
  }
  return items;
}

}  // namespace gpuann::cli
