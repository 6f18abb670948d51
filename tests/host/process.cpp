// What the library does to a process, and what fork and exit do to the library.
#include "tests/support/process.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/cases.hpp"
#include "tests/support/threads.hpp"

namespace gpuann::test {
namespace {

Verdict searches_on(const Context& context) {
  const Matrix vectors = clustered(2000, 64, 1);
  const Index index = Index::build(context, vectors, {.bits = 4, .refine = GPUANN_ON});
  return {index.search(vectors, 1).ids == sequence(vectors.rows), "a search gave wrong ids"};
}

Verdict handles_are_unavailable(const Context& context, Index& index) {
  const Matrix row = normal(1, 8, 1);
  Verdict verdict;
  verdict.include(FAILS(GPUANN_UNAVAILABLE, index.search(row, 1), "fork"), "search");
  verdict.include(FAILS(GPUANN_UNAVAILABLE, index.add(row), "fork"), "add");
  verdict.include(FAILS(GPUANN_UNAVAILABLE, index.copy_to(Context("cpu")), "fork"), "copy");
  verdict.include(FAILS(GPUANN_UNAVAILABLE, Index(context, 8), "fork"), "create");
  verdict.include(FAILS(GPUANN_UNAVAILABLE, context.knn(0, row, row, 1), "fork"), "knn");
  verdict.include(FAILS(GPUANN_UNAVAILABLE, index.remove({0}), "fork"), "remove");
  verdict.include(FAILS(GPUANN_UNAVAILABLE, Cursor(index, row), "fork"), "cursor");
  verdict.include(FAILS(GPUANN_UNAVAILABLE, Filter(context, GPUANN_FILTER_DENY_IDS, {0}), "fork"),
                  "filter");
  gpuann_index_destroy(index.get());
  gpuann_context_destroy(context.get());
  return verdict;
}

// The environment, the signal handlers, and the signals that this thread blocks.
std::string process_settings() {
  std::string settings;
  for (char** variable = environ; *variable != nullptr; ++variable) settings += *variable;
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int signal = 1; signal < SIGSYS; ++signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    settings += text(" ", reinterpret_cast<uintptr_t>(action.sa_handler), ":",
                     sigismember(&blocked, signal));
  }
  return settings;
}

std::string library_path() {
  Dl_info found{};
  dladdr(gpuann_version(), &found);
  return found.dli_fname;
}

}  // namespace

TEST_SUITE_BEGIN("fork");

DEVICE_CASE("a child of a process that has only loaded the library can use any device") {
  IN_OWN_PROCESS()
  CHECK(other_threads().empty());
  CHECK(searches_on(Context("cpu")));
  CHECK(passes_in_child([&] { return searches_on(Context(device)); }));
}

DEVICE_CASE("a child gets errors from inherited handles and the parent is unharmed") {
  const Context context(device, {.threads = 4});
  const Matrix vectors = clustered(2000, 8, 1);
  Index index = Index::build(context, vectors);
  const Hits before = index.search(vectors, 3);
  CHECK(passes_in_child([&] { return handles_are_unavailable(context, index); }));
  CHECK(passes_in_child([] { return searches_on(Context("cpu", {.threads = 4})); }));
  CHECK(same_bytes(index.search(vectors, 3), before));
}

TEST_CASE("cpu: a child forked while other threads search can search anew") {
  const Context context("cpu", {.threads = 3});
  std::vector<Verdict> verdicts(4);
  on_threads(4, [&](int64_t thread) {
    for (int round = 0; round < 4; ++round) {
      const auto anew = [] { return searches_on(Context("cpu", {.threads = 3})); };
      verdicts[thread].include(thread == 0 ? passes_in_child(anew) : searches_on(context),
                               text("round ", round));
    }
  });
  for (const Verdict& verdict : verdicts) CHECK(verdict);
}

TEST_CASE("cuda: a child of a process that used the GPU is refused it") {
  const Context context("cuda");
  CHECK(searches_on(context));
  CHECK(passes_in_child([] { return FAILS(GPUANN_UNAVAILABLE, Context("cuda"), "fork"); }));
  CHECK(passes_in_child([] { return searches_on(Context("auto")); }));
  CHECK(searches_on(context));
}

TEST_CASE("with no GPU the CPU works and a request for the GPU says why not") {
  IN_OWN_PROCESS("CUDA_VISIBLE_DEVICES=")
  auto gpu = sized<gpuann_gpu_info>();
  CHECK(FAILS(GPUANN_UNAVAILABLE, checked(gpuann_get_gpu_info, 0, &gpu)));

  const Context context("auto");
  const gpuann_context_info info = context.info();
  CHECK(std::string(info.devices) == "cpu");
  CHECK(info.gpu_count == 0);
  CHECK(!std::string(info.fallback_reason).empty());
  CHECK(FAILS(GPUANN_UNAVAILABLE, Context("cuda"), info.fallback_reason));
  CHECK(searches_on(context));
}

TEST_CASE("cpu: a limit of one thread starts none") {
  IN_OWN_PROCESS()
  const Context context("cpu", {.threads = 1});
  CHECK(searches_on(context));
  CHECK(context.info().threads == 1);
  CHECK(other_threads().empty());
}

TEST_CASE("cpu: a limit of two threads holds under 100 callers and ours block signals") {
  IN_OWN_PROCESS("OPENBLAS_NUM_THREADS=1")  // its idle threads do not count
  const Context context("cpu", {.threads = 2});
  const Matrix vectors = clustered(1000, 16, 1);
  const Index index = Index::build(context, vectors);
  on_threads(100, [&](int64_t) { index.search(vectors.slice(0, 200), 5); });
  sleep(1);  // a joined thread stays in /proc for a moment

  const std::vector<uint64_t> masks = other_threads();
  REQUIRE(masks.size() == 1);
  for (const unsigned signal : {SIGINT, SIGTERM, SIGALRM, SIGUSR1, SIGCHLD}) {
    CHECK((masks[0] >> (signal - 1) & 1U) == 1);
  }
}

DEVICE_CASE("the environment and the signal handlers are left alone") {
  IN_OWN_PROCESS()
  const std::string before = process_settings();
  CHECK(searches_on(Context(device, {.threads = 2})));
  const bool unchanged = process_settings() == before;  // a report must not show the environment
  CHECK(unchanged);
}

DEVICE_CASE("a host opens and closes the library 100 times") {
  CHECK(program_passes("dlopen_host", {library_path(), device, "reopen"}));
}

DEVICE_CASE("a host exits with a live index") {
  CHECK(program_passes("dlopen_host", {library_path(), device, "leave"}));
}

DEVICE_CASE("a host destroys its handles in an exit handler") {
  CHECK(program_passes("dlopen_host", {library_path(), device, "atexit"}));
}

TEST_SUITE_END();

}  // namespace gpuann::test
