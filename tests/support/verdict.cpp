#include "tests/support/verdict.hpp"

#include <array>
#include <charconv>

namespace gpuann::test {

std::string decimal(double number) {
  std::array<char, 32> digits{};
  const auto written =
      std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 9);
  return {digits.begin(), written.ptr};
}

}  // namespace gpuann::test
