#include "tests/support/process.hpp"

#include <doctest/doctest.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

namespace gpuann::test {
namespace {

constexpr const char* kOwnProcess = "GPUANN_TEST_OWN_PROCESS";
constexpr unsigned kChildSeconds = 60;

// Takes the place of a child's standard output or error.
class Capture {
 public:
  Capture() = default;
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { close(file_); }

  void replace(int descriptor) const { dup2(file_, descriptor); }

  std::string contents() const {
    std::string all(lseek(file_, 0, SEEK_END), '\0');
    return pread(file_, all.data(), all.size(), 0) < 0 ? "(unreadable)" : all;
  }

 private:
  int file_ = memfd_create("capture", MFD_CLOEXEC);
};

// `body` gives the child's exit status.
Verdict run_child(const std::function<int()>& body) {
  const Capture output;
  const Capture errors;
  const pid_t child = fork();
  if (child == 0) {
    output.replace(STDOUT_FILENO);
    errors.replace(STDERR_FILENO);
    alarm(kChildSeconds);
    _exit(body());
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return failure("could not fork and wait");
  const std::string ending = WIFSIGNALED(status) ? text("signal ", WTERMSIG(status))
                                                 : text("status ", WEXITSTATUS(status));
  return {status == 0 && errors.contents().empty(),
          text("the child ended with ", ending, "\n", output.contents(), errors.contents())};
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

// The first of the arguments is the program. The settings override inherited ones.
Verdict run_program(std::vector<std::string> arguments, std::vector<std::string> settings) {
  for (char** setting = environ; *setting != nullptr; ++setting) {
    const std::string_view name(*setting, std::string_view(*setting).find('=') + 1);
    const auto replaces = [&](const std::string& given) { return given.starts_with(name); };
    if (std::ranges::none_of(settings, replaces)) settings.emplace_back(*setting);
  }
  const std::vector<char*> words = null_terminated(arguments);
  const std::vector<char*> environment = null_terminated(settings);
  return run_child([&] { return execve(words[0], words.data(), environment.data()); });
}

std::string own_path() {
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) < 0 ? "" : path.data();
}

}  // namespace

bool in_own_process() { return std::getenv(kOwnProcess) != nullptr; }

Verdict passes_in_own_process(std::initializer_list<std::string> settings) {
  std::vector<std::string> environment = settings;
  environment.push_back(text(kOwnProcess, "=1"));
  const char* const name = doctest::getContextOptions()->currentTest->m_name;
  return run_program({own_path(), text("--test-case=", name)}, environment);
}

Verdict program_passes(const std::string& name, std::initializer_list<std::string> arguments) {
  const std::string path = own_path();
  std::vector<std::string> words = {path.substr(0, path.rfind('/') + 1) + name};
  words.insert(words.end(), arguments);
  return run_program(words, {});
}

Verdict passes_in_child(const std::function<Verdict()>& body) {
  return run_child([&] {
    const Verdict verdict = catching(body);
    const bool told = write(STDOUT_FILENO, verdict.reason.data(), verdict.reason.size()) >= 0;
    return verdict && told ? EXIT_SUCCESS : EXIT_FAILURE;
  });
}

int64_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

std::vector<uint64_t> other_threads() {
  std::vector<uint64_t> masks;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::filesystem::read_symlink("/proc/self")) continue;
    std::ifstream status(task.path() / "status");
    std::string word;
    while (status >> word && word != "SigBlk:") continue;
    if (uint64_t mask = 0; status >> std::hex >> mask) masks.push_back(mask);
  }
  return masks;
}

}  // namespace gpuann::test
