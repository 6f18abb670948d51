#include "plugins/sqlite/storage/tokens.hpp"

#include <algorithm>
#include <charconv>

namespace gpuann::sqlite {
namespace {

constexpr std::string_view kSpaces = " \t\n\f\r";
constexpr std::string_view kQuotes = "\"'`[";
constexpr std::string_view kWordEnds = " \t\n\f\r\"'`[=+-/()";

// Each of these takes what it reads off the front of `rest`.

std::string_view take_until(std::string_view& rest, std::string_view end) {
  const std::string_view taken = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(rest.size(), taken.size() + end.size()));
  return taken;
}

std::string take_quoted(std::string_view& rest) {
  const std::string_view quote = rest[0] == '[' ? "]" : rest.substr(0, 1);
  rest.remove_prefix(1);
  std::string name(take_until(rest, quote));
  while (rest.starts_with(quote)) {  // doubled, it stands for itself
    rest.remove_prefix(1);
    name += text(quote, take_until(rest, quote));
  }
  return name;
}

std::string take_word(std::string_view& rest) {
  const bool is_sign = rest[0] == '=' || rest[0] == '+';
  const std::string_view word = rest.substr(0, is_sign ? 1 : rest.find_first_of(kWordEnds, 1));
  rest.remove_prefix(word.size());
  return std::string(word);
}

}  // namespace

std::vector<std::string> split_tokens(std::string_view argument) {
  std::vector<std::string> tokens;
  for (std::string_view rest = argument; !rest.empty();) {
    if (kSpaces.find(rest[0]) != kSpaces.npos) {
      rest.remove_prefix(1);
    } else if (rest.starts_with("--")) {
      take_until(rest, "\n");
    } else if (rest.starts_with("/*")) {
      take_until(rest, "*/");
    } else if (kQuotes.find(rest[0]) != kQuotes.npos) {
      tokens.push_back(take_quoted(rest));
    } else {
      tokens.push_back(take_word(rest));
    }
  }
  return tokens;
}

bool same_name(const std::string& one, const char* other) {
  return sqlite3_stricmp(one.c_str(), other) == 0;
}

int32_t read_count(std::string_view what, std::string_view token, int32_t most) {
  token = token.substr(0, token.find_last_not_of(kSpaces) + 1);
  token.remove_prefix(std::min(token.size(), token.find_first_not_of(kSpaces)));
  const char* const end = token.data() + token.size();
  int32_t count = 0;
  const auto [stop, fault] = std::from_chars(token.data(), end, count);
  if (fault != std::errc() || stop != end || count < 1 || count > most) {
    refuse(what, " is ", in_quotes(token), ", but must be an integer from 1 to ", most);
  }
  return count;
}

}  // namespace gpuann::sqlite
