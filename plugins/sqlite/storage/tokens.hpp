// The words of one argument of CREATE VIRTUAL TABLE.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuann::sqlite {

// Splits at spaces, comments and punctuation, and takes the quotes off names. As in SQL, brackets
// are quotes, so float[3] gives "float" and "3".
std::vector<std::string> split_tokens(std::string_view argument);

// As SQL compares names: without regard to case.
bool same_name(const std::string& one, const char* other);

}  // namespace gpuann::sqlite
