// Failures travel as exceptions inside the plugin, and become result codes at its edge.
#pragma once

#include <sqlite3ext.h>

#include <cstdint>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

SQLITE_EXTENSION_INIT3

namespace gpuann::sqlite {

class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

  int code() const { return code_; }

 private:
  int code_;  // one of SQLite's
};

inline void append(std::string& joined, std::string_view part) { joined += part; }
inline void append(std::string& joined, int64_t part) { joined += std::to_string(part); }

// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  (append(joined, parts), ...);
  return joined;
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(SQLITE_ERROR, text(parts...));
}

// Runs `action` and gives a result code. On failure it replaces `*message`, which SQLite frees.
template <class Action>
int guarded(char** message, const Action& action) noexcept {
  const auto report = [message](int code, const char* cause) {
    sqlite3_free(*message);
    *message = sqlite3_mprintf("%s", cause);
    return code;
  };
  try {
    action();
    return SQLITE_OK;
  } catch (const Error& error) {
    return report(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return report(SQLITE_NOMEM, "out of memory");
  } catch (const std::exception& error) {
    return report(SQLITE_ERROR, error.what());
  }
}

}  // namespace gpuann::sqlite
