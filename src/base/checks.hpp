// Checks of single arguments. A message names the argument, its value and the limit.
#pragma once

#include <cstdint>

#include "src/base/error.hpp"

namespace gpuann {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(GPUANN_INVALID_ARGUMENT, parts...);
}

inline void check_range(const char* name, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    refuse(name, " is ", value, ", but must be from ", least, " to ", most);
  }
}

inline void check_not_negative(const char* name, int64_t value) {
  if (value < 0) refuse(name, " is ", value, ", but must be 0 or more");
}

// For an option whose zero stands for the default.
inline void check_option(const char* name, int64_t value, int64_t least, int64_t most) {
  if (value != 0 && (value < least || value > most)) {
    refuse(name, " is ", value, ", but must be from ", least, " to ", most,
           ", or 0 for the default");
  }
}

}  // namespace gpuann
