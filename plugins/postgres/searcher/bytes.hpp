#pragma once

#include <cstddef>
#include <span>

namespace searcher {

using Bytes = std::span<const std::byte>;

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace searcher
