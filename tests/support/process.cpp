#include "tests/support/process.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <exception>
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

Verdict catching(const std::function<Verdict()>& body) {
  try {
    return body();
  } catch (const std::exception& thrown) {
    return failure("it threw: ", thrown.what());
  }
}

}  // namespace

bool in_own_process() {
  return std::getenv(kOwnProcess) != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

Verdict passes_in_own_process(std::initializer_list<std::string> settings) {
  std::vector<std::string> added = settings;
  added.push_back(text(kOwnProcess, "=1"));
  std::vector<char*> environment;
  environment.reserve(added.size());
  for (std::string& setting : added) environment.push_back(setting.data());
  for (char** setting = environ; *setting != nullptr; ++setting) environment.push_back(*setting);
  environment.push_back(nullptr);

  std::string program = "/proc/self/exe";
  std::string filter = text("--test-case=", doctest::getContextOptions()->currentTest->m_name);
  const std::array<char*, 3> arguments = {program.data(), filter.data(), nullptr};
  return run_child([&] { return execve(program.c_str(), arguments.data(), environment.data()); });
}

Verdict passes_in_child(const std::function<Verdict()>& body) {
  return run_child([&] {
    const Verdict verdict = catching(body);
    const bool told = write(STDOUT_FILENO, verdict.reason.data(), verdict.reason.size()) >= 0;
    return verdict && told ? EXIT_SUCCESS : EXIT_FAILURE;
  });
}

}  // namespace gpuann::test
