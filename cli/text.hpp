// Building messages, and failing with one.
#pragma once

#include <cstdint>
#include <iomanip>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gpuann::cli {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream joined;
  (joined << ... << parts);
  return joined.str();
}

inline std::string decimal(double value, int decimals) {
  return text(std::fixed, std::setprecision(decimals), value);
}

// "1 row", "2 rows".
inline std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return text(count, ' ', count == 1 ? one : many);
}

// The start of some text from a file, in quotes.
inline std::string excerpt(std::string_view words) {
  constexpr size_t kMostBytes = 40;
  return text('\'', words.substr(0, kMostBytes), words.size() > kMostBytes ? "...'" : "'");
}

// "'a', 'b', 'c'", or the first few and how many more.
inline std::string listed(const std::vector<std::string>& names) {
  constexpr size_t kMostNames = 8;
  std::string list;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i == kMostNames) return text(list, " and ", names.size() - i, " more");
    list += (i == 0 ? "" : ", ") + excerpt(names[i]);
  }
  return list;
}

// main() prints the message as one line, and exits with a failure.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(text(parts...));
}

// For arguments that are wrong whatever the files hold and the machine has.
struct UsageError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Runs `work`, and puts `subject` before the message of a failure.
template <class Work>
auto concerning(std::string_view subject, const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error& error) {
    fail(subject, ": ", error.what());
  }
}

}  // namespace gpuann::cli
