// The one exception type of the library. The ABI boundary turns it into a status and a message.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "gpuann.h"

namespace gpuann {

class Error : public std::runtime_error {
 public:
  Error(gpuann_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  gpuann_status status() const { return status_; }

 private:
  gpuann_status status_;
};

// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&joined](const auto& part) {
    if constexpr (std::is_integral_v<std::remove_cvref_t<decltype(part)>>) {
      joined += std::to_string(part);
    } else {
      joined += std::string_view(part);
    }
  };
  (append(parts), ...);
  return joined;
}

template <class... Parts>
[[noreturn]] void fail(gpuann_status status, const Parts&... parts) {
  throw Error(status, text(parts...));
}

}  // namespace gpuann
