// Text for the fixed buffers of the ABI.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

namespace gpuann {

// Writes as much of `line` as fits, and a NUL. Control characters, which a path or a name from the
// caller may bring, become spaces.
inline void write_line(std::span<char> buffer, std::string_view line) noexcept {
  const auto printable = [](char c) { return static_cast<unsigned char>(c) < ' ' ? ' ' : c; };
  *std::ranges::transform(line.substr(0, buffer.size() - 1), buffer.begin(), printable).out = '\0';
}

}  // namespace gpuann
