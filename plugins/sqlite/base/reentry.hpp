// A database's schema is untrusted: its views and triggers can lead the plugin back into itself.
#pragma once

#include "plugins/sqlite/base/error.hpp"

namespace gpuann::sqlite {

// Marks work that would deadlock or overflow the stack if it began again within itself.
class ReentryGuard {
 public:
  ReentryGuard() {
    if (is_inside) fail();
    is_inside = true;
  }
  ReentryGuard(const ReentryGuard&) = delete;
  ~ReentryGuard() { is_inside = false; }

  [[noreturn]] static void fail() { refuse("a gpuann table is used from within itself"); }

 private:
  static inline thread_local bool is_inside = false;
};

}  // namespace gpuann::sqlite
