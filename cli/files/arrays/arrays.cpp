#include "cli/files/arrays/arrays.hpp"

#include <vector>

#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

// The arrays with the highest rank could be meant, unless it is 0.
int rank_for(const NamedArray& array, Role role) {
  if (array.dimensions == 0 || (holds_ids(role) && !array.integers)) return 0;
  if (role == Role::row_ids) {
    if (array.name == "id" || array.name == "ids") return 3;
    return array.dimensions == 1 ? 2 : 1;
  }
  // One row of floats may be a query, while one of integers is more likely labels.
  return array.dimensions >= 2 || (role == Role::queries && !array.integers) ? 2 : 1;
}

}  // namespace

size_t choose_array(std::span<const NamedArray> arrays, const Source& source, const char* noun) {
  std::vector<std::string> names;
  int best = 0;
  for (const NamedArray& array : arrays) {
    if (!source.column.empty() && array.name == source.column) return names.size();
    names.push_back(array.name);
    best = std::max(best, rank_for(array, source.role));
  }
  if (arrays.empty()) fail("it holds no ", noun, 's');
  if (!source.column.empty()) {
    fail("it has no ", noun, " '", source.column, "', but has ", listed(names));
  }
  if (arrays.size() == 1) return 0;  // its reader says what is wrong with it, if anything
  if (best == 0) {
    fail("no ", noun, " holds ", holds_ids(source.role) ? "integer ids" : "vectors", "; it has ",
         listed(names));
  }
  const auto suits = [&](const NamedArray& array) { return rank_for(array, source.role) == best; };
  names.clear();
  for (const NamedArray& array : arrays) {
    if (suits(array)) names.push_back(array.name);
  }
  if (names.size() == 1) return std::ranges::find_if(arrays, suits) - arrays.begin();
  fail("several ", noun, "s could be meant: ", listed(names), "; pick one with ", source.flags,
       "column NAME");
}

}  // namespace gpuann::cli
