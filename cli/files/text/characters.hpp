// From bytes to text.
#pragma once

#include <string_view>

#include "cli/files/bytes.hpp"

namespace gpuann::cli {

bool looks_like_text(std::string_view start);

// Takes off a byte-order mark, and turns the UTF-16 that it announces into UTF-8. Other bytes stay
// as they are, since numbers are the same in UTF-8 and in Windows's code pages.
Bytes decoded(const Bytes& file);

}  // namespace gpuann::cli
