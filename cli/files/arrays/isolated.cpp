#include "cli/files/arrays/isolated.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

// What the child writes first. The elements follow, unless they lie in the file.
struct Answer {
  Layout layout;
  bool failed = false;
  bool in_file = false;
  char words[1024] = {};  // the message of a failure, or else the matrix's `distance`
};

[[noreturn]] void answer_and_exit(int pipe, const Bytes& file,
                                  const std::function<Matrix()>& read) {
  constexpr rlim_t kSpareSeconds = 5;
  constexpr rlim_t kSlowestBytesPerSecond = 1 << 20;
  const rlim_t seconds = kSpareSeconds + file.view.size() / kSlowestBytesPerSecond;
  const rlimit time{seconds, seconds};
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CPU, &time);
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);

  Answer answer;
  Matrix matrix;
  try {
    matrix = read();
    answer.layout = matrix.layout;
    answer.in_file = matrix.bytes.view.data() == file.view.data();
    matrix.distance.copy(answer.words, sizeof answer.words - 1);
  } catch (const std::exception& error) {
    answer.failed = true;
    const bool no_memory = dynamic_cast<const std::runtime_error*>(&error) == nullptr;
    std::snprintf(answer.words, sizeof answer.words, "%s",
                  no_memory ? "out of memory" : error.what());
  }
  FILE* out = fdopen(pipe, "wb");
  std::fwrite(&answer, sizeof answer, 1, out);
  if (!answer.failed && !answer.in_file) {
    std::fwrite(matrix.bytes.view.data(), 1, matrix.bytes.view.size(), out);
  }
  _exit(std::fclose(out));
}

}  // namespace

Matrix read_isolated(const Bytes& file, const std::function<Matrix()>& read) {
  int ends[2];
  const pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0) fail("cannot start a process to read it: ", std::strerror(errno));
  if (child == 0) {
    close(ends[0]);
    answer_and_exit(ends[1], file, read);
  }
  close(ends[1]);
  const std::unique_ptr<FILE, int (*)(FILE*)> in(fdopen(ends[0], "rb"), std::fclose);
  Answer answer;
  const bool answered = std::fread(&answer, sizeof answer, 1, in.get()) == 1;
  const Bytes elements = gather([](std::string_view) {},
                                [&](char* to) { return std::fread(to, 1, kPieceBytes, in.get()); });
  waitpid(child, nullptr, 0);

  if (answered && answer.failed) fail(answer.words);
  const Bytes& bytes = answer.in_file ? file : elements;
  const Layout& layout = answer.layout;
  if (!answered || layout.offset > bytes.view.size() ||
      element_bytes(layout) > bytes.view.size() - layout.offset) {
    fail("the library that reads it gave up: the file is damaged, or memory ran out");
  }
  return {.bytes = bytes, .layout = layout, .distance = answer.words};
}

}  // namespace gpuann::cli
