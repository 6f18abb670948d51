#include "cli/console.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "cli/text.hpp"

namespace gpuann::cli {

void print(std::string_view output) {
  std::fwrite(output.data(), 1, output.size(), stdout);
  if (std::ferror(stdout) || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: ", std::strerror(errno));
  }
}

void note(std::string_view line) {
  // Messages quote file names and file contents, which may hold line breaks and escape codes.
  std::string safe(line);
  std::replace_if(
      safe.begin(), safe.end(), [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  std::fprintf(stderr, "%s\n", safe.c_str());
}

ProgressBar::ProgressBar() {
  call_.struct_size = sizeof call_;
  if (isatty(STDERR_FILENO) == 0) return;
  call_.progress_user = this;
  call_.progress = [](void* bar, const char* task, int64_t done, int64_t total) {
    static_cast<ProgressBar*>(bar)->show(task, done, total);
    return 0;
  };
}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(const char* task, int64_t done, int64_t total) {
  constexpr std::string_view kFull = "##############################";
  constexpr int kWidth = kFull.size();
  constexpr double kRedrawSeconds = 0.1;
  if (call_.progress == nullptr || total <= 0) return;
  if (drawn_ && since_drawn_.seconds() < kRedrawSeconds) return;

  const double share = std::clamp(static_cast<double>(done) / total, 0.0, 1.0);
  std::fprintf(stderr, "\r[%-*.*s] %3.0f%% %.40s\033[K", kWidth, static_cast<int>(share * kWidth),
               kFull.data(), 100 * share, task);
  drawn_ = true;
  since_drawn_ = {};
}

}  // namespace gpuann::cli
