// The words of one argument of CREATE VIRTUAL TABLE.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/sqlite/base/statement.hpp"

namespace gpuann::sqlite {

using Tokens = std::span<const std::string>;

// Splits at spaces, comments and punctuation, and takes the quotes off names. As in SQL, brackets
// are quotes, so float[3] gives "float" and "3".
std::vector<std::string> split_tokens(std::string_view argument);

// As SQL compares names: without regard to case.
bool same_name(const std::string& one, const char* other);

// An integer from 1 to `most`, perhaps between spaces.
int32_t read_count(std::string_view what, std::string_view token, int32_t most);

template <class Value>
struct Word {
  const char* word;
  Value value;
};

// The entry with that `word`.
template <class Entries>
const auto& look_up(const Entries& entries, std::string_view what, const std::string& word) {
  std::string known;
  for (const auto& entry : entries) {
    if (same_name(word, entry.word)) return entry;
    known += text(known.empty() ? "" : ", ", entry.word);
  }
  refuse("gpuann has no ", what, " ", in_quotes(word), "; it has ", known);
}

}  // namespace gpuann::sqlite
