// Structs that begin with their size, and so may come from an older or a newer header.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "gpuann.h"
#include "src/base/checks.hpp"

namespace gpuann {

// Copies what both sides know of the struct at `given` to `known`, and refuses a non-zero rest.
// Sizes must be multiples of `step`.
void read_struct_bytes(const char* name, const void* given, void* known, size_t known_size,
                       size_t step);

// The fields that `given` lacks are zero, as are all if it is null.
template <class Struct>
Struct read_struct(const char* name, const Struct* given) {
  Struct known{};
  // A size that cut a pointer in two would leave a wild one.
  if (given != nullptr) read_struct_bytes(name, given, &known, sizeof known, alignof(Struct));
  if constexpr (requires { known.reserved; }) {
    if (known.reserved != 0) refuse(name, "->reserved is ", known.reserved, ", but must be 0");
  }
  return known;
}

// For a struct that the call will fill. It may be null.
template <class Struct>
void check_struct(const char* name, const Struct* given) {
  read_struct(name, given);
}

// Fills the fields that both sides know. `to` has been checked, and may be null.
template <class Struct>
void write_struct(Struct* to, Struct value) noexcept {
  if (to == nullptr) return;
  value.struct_size = to->struct_size;
  std::memcpy(to, &value, std::min<size_t>(value.struct_size, sizeof value));
}

}  // namespace gpuann
