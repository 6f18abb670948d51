#include "cli/files/text/columns.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "cli/files/formats.hpp"
#include "cli/files/text/cells.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

using Columns = std::span<const Column>;
using Places = std::vector<size_t>;

template <class Predicate>
Places places_where(Columns columns, const Predicate& wanted) {
  Places places;
  for (size_t c = 0; c < columns.size(); ++c) {
    if (std::invoke(wanted, columns[c])) places.push_back(c);
  }
  return places;
}

std::string names_of(Columns columns, const Places& places) {
  std::vector<std::string> names;
  for (const size_t c : places) {
    names.push_back(columns[c].name.empty() ? text(c + 1) : columns[c].name);
  }
  return listed(names);
}

// ---- Columns that the user names

size_t place_of(Columns columns, std::string_view word) {
  size_t number = 0;
  const char* end = word.data() + word.size();
  if (!word.empty() && std::from_chars(word.data(), end, number).ptr == end) {
    if (number >= 1 && number <= columns.size()) return number - 1;
    fail("it has no column ", word, ": they are numbered from 1 to ", columns.size());
  }
  const Places named = places_where(columns, [&](const Column& c) { return c.name == word; });
  if (named.size() == 1) return named[0];
  fail(named.empty() ? "it has no column '" : "several columns are named '", word, "'; it has ",
       names_of(columns, places_where(columns, &Column::is_filled)));
}

Places named_columns(Columns columns, std::string_view wanted) {
  if (wanted.find_first_of(",:") == wanted.npos ||
      std::ranges::count(columns, wanted, &Column::name)) {
    return {place_of(columns, wanted)};
  }
  const Places filled = places_where(columns, &Column::is_filled);
  Places places;
  std::istringstream items{std::string(wanted)};
  for (std::string item; std::getline(items, item, ',');) {
    const size_t colon = item.find(':');
    const std::string from = item.substr(0, colon);
    const std::string to = colon == item.npos ? from : item.substr(colon + 1);
    const size_t first = from.empty() ? 0 : place_of(columns, from);
    const size_t last = to.empty() && !filled.empty() ? filled.back() : place_of(columns, to);
    if (last < first) fail("the columns '", item, "' run backwards");
    for (size_t c = first; c <= last; ++c) places.push_back(c);
  }
  return places;
}

// ---- Columns that could be meant

bool is_named_as_ids(const Column& column) {
  const std::string& name = column.name;
  const auto is = [&](std::string_view word) {
    return name.size() == word.size() && has_extension(name, word);
  };
  return is("id") || is("ids") || is("rowid") || has_extension(name, "_id") ||
         has_extension(name, " id") || name.ends_with("Id");
}

// pandas writes its row numbers under an empty name, and calls that "Unnamed: 0" on reading.
bool is_named_as_row_numbers(Columns columns, size_t c) {
  const std::string& name = columns[c].name;
  const bool has_header = columns.size() > 1 && !columns[1].name.empty();
  return name == "index" || name == "Unnamed: 0" || (c == 0 && name.empty() && has_header);
}

// The most columns whose names differ only in a number at the end, as x0, x1 and x2 do.
Places largest_series(Columns columns, const Places& places) {
  std::map<std::string, Places> series;
  Places* largest = nullptr;
  for (const size_t c : places) {
    const std::string& name = columns[c].name;
    const size_t stem = name.find_last_not_of("0123456789") + 1;
    if (stem == name.size()) continue;
    Places& members = series[name.substr(0, stem)];
    members.push_back(c);
    if (largest == nullptr || members.size() > largest->size()) largest = &members;
  }
  return largest != nullptr && largest->size() >= 2 ? *largest : Places();
}

// Integers at one end of a row of fractions, or a count of the rows.
bool could_be_labels(Columns columns, const Places& places, size_t c) {
  constexpr int64_t kRowsPastChance = 5;
  const Column& column = columns[c];
  if (places.size() < 2 || column.fractions > 0 || !column.varies) return false;
  if (c == places.front() && column.counts_up && column.numbers >= kRowsPastChance) return true;
  const size_t with_fractions =
      std::ranges::count_if(places, [&](size_t other) { return columns[other].fractions > 0; });
  return with_fractions >= 2 && 2 * with_fractions >= places.size();
}

std::string range_flag(const Source& source, size_t first, size_t last) {
  return text(source.flags, "column ", first + 1, ':', last + 1);
}

[[noreturn]] void refuse_columns(Columns columns, const Places& places, const Source& source) {
  fail("several columns could be meant: ", names_of(columns, places), "; pick with ", source.flags,
       "column NAME, or FIRST:LAST");
}

Places columns_of_row_ids(Columns columns, const Source& source) {
  const Places filled = places_where(columns, &Column::is_filled);
  Places places = places_where(columns, is_named_as_ids);
  if (places.empty()) {
    places = places_where(columns, [](const Column& c) {
      return (c.holds_numbers() && c.fractions == 0) || c.holds_lists();
    });
    if (places.size() > 1 && is_named_as_row_numbers(columns, places[0])) {
      places.erase(places.begin());
    }
  }
  if (places.empty()) places = filled;  // and reading them says what is wrong
  const bool one_row = columns[0].name.empty() && columns[0].numbers == 1;
  if (one_row && places == filled) return places;
  if (places.size() != 1) refuse_columns(columns, places, source);
  return places;
}

Places columns_of_vectors(Columns columns, const Source& source) {
  if (Places lists = places_where(columns, &Column::holds_lists); !lists.empty()) {
    if (lists.size() > 1) refuse_columns(columns, lists, source);
    return lists;
  }
  Places places = places_where(columns, &Column::holds_numbers);
  if (places.empty()) fail("no column holds numbers");
  const Places series = largest_series(columns, places);
  std::erase_if(places, [&](size_t c) {
    return is_named_as_ids(columns[c]) || is_named_as_row_numbers(columns, c);
  });
  if (places.empty())
    fail("it holds only ids; to read them as vectors, give ", source.flags, "column");

  const size_t first = places.front();
  const size_t last = places.back();
  const auto ask = [&](size_t doubtful, size_t from, size_t to) {
    fail(describe_columns(columns, {&doubtful, 1}), " could be a component, or an id or a label; ",
         "give ", range_flag(source, from, to), " to leave it out, or ",
         range_flag(source, first, last), " to read it");
  };
  if (!series.empty() && series != places) {
    if (first < series.front()) ask(first, series.front(), series.back());
    if (last > series.back()) ask(last, series.front(), series.back());
    refuse_columns(columns, places, source);
  }
  // Text between numbers is more likely a fault than a design.
  if (last - first + 1 != places.size()) {
    const size_t gap =
        *std::ranges::adjacent_find(places, [](size_t a, size_t b) { return b > a + 1; }) + 1;
    fail(describe_columns(columns, {&gap, 1}), " lies between columns of numbers, but is no ",
         "component; pick those that are with ", source.flags, "column FIRST:LAST");
  }
  if (series.empty() && could_be_labels(columns, places, first)) ask(first, first + 1, last);
  if (series.empty() && could_be_labels(columns, places, last)) ask(last, first, last - 1);
  return places;
}

}  // namespace

void Column::see(std::string_view cell) {
  const Cell kind = classify(cell);
  words += kind == Cell::words;
  lists += kind == Cell::list;
  if (!is_value(kind) || kind == Cell::list) return;
  const double value = number_in(cell).value_or(0);
  if (numbers++ > 0) {
    varies = varies || value != last;
    counts_up = counts_up && value == last + 1;
  }
  fractions += kind == Cell::fraction;
  last = value;
}

std::vector<size_t> choose_columns(Columns columns, const Source& source) {
  if (!source.column.empty()) return named_columns(columns, source.column);
  return (source.role == Role::row_ids ? columns_of_row_ids : columns_of_vectors)(columns, source);
}

std::string describe_columns(Columns columns, std::span<const size_t> run) {
  const std::string& first = columns[run.front()].name;
  const std::string& last = columns[run.back()].name;
  if (run.size() == 1)
    return text("column ", run[0] + 1, first.empty() ? "" : text(" (", excerpt(first), ')'));
  return text("columns ", run.front() + 1, " to ", run.back() + 1,
              first.empty() ? "" : text(" (", excerpt(first), " to ", excerpt(last), ')'));
}

}  // namespace gpuann::cli
