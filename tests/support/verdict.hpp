// The outcome of a check that can explain itself, and the means to word it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <string>
#include <type_traits>
#include <vector>

namespace gpuann::test {

// CHECK(verdict) prints the reason.
struct [[nodiscard]] Verdict {
  bool passed = true;
  std::string reason;

  explicit operator bool() const { return passed; }

  // Takes on the failure of one part of the check.
  void include(const Verdict& part, const std::string& label) {
    if (part) return;
    reason += "\n" + label + ": " + part.reason;
    passed = false;
  }
};

// With all the digits of a float.
std::string decimal(double number);

// Joins strings and numbers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&joined]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      joined += std::to_string(part);
    } else if constexpr (std::is_floating_point_v<Part>) {
      joined += decimal(part);
    } else {
      joined += part;
    }
  };
  (append(parts), ...);
  return joined;
}

template <class... Parts>
Verdict failure(const Parts&... parts) {
  return {false, text(parts...)};
}

// The verdict of `check`, or a failure if it throws.
template <class Check>
Verdict catching(const Check& check) {
  try {
    return check();
  } catch (const std::exception& thrown) {
    return failure("it threw ", thrown.what());
  }
}

template <class Number>
std::string listed(const std::vector<Number>& numbers) {
  constexpr size_t kShown = 24;
  std::string list;
  for (size_t i = 0; i < std::min(numbers.size(), kShown); ++i) {
    list += text(i > 0 ? " " : "", numbers[i]);
  }
  return text("[", list, numbers.size() > kShown ? " ...]" : "]");
}

}  // namespace gpuann::test
