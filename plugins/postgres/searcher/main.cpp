// The search process of a PostgreSQL cluster. Only the supervisor runs it, in the data directory.
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

#include "plugins/postgres/searcher/server.hpp"
#include "plugins/postgres/searcher/session.hpp"

namespace searcher {
namespace {

constexpr int kArgumentCount = 7;
constexpr int kTicksOfRefusal = 5;

// The postmaster signals the supervisor's whole process group, and SIGQUIT would dump a core the
// size of all the indexes. The lifeline alone would not end a process that hangs.
void end_with_supervisor() {
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGQUIT, SIG_IGN);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

// It has a socket for each backend, and a file for each index.
void allow_many_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Killing it loses nothing, whereas killing a backend restarts the cluster.
void volunteer_for_oom_killer() { std::ofstream("/proc/self/oom_score_adj") << 1000; }

[[noreturn]] void serve(const Sockets& sockets, const Configuration& configuration) {
  const Library library(configuration);
  const gpuann_context_info context = library.context_info();
  if (context.fallback_reason[0] != '\0') {
    std::fprintf(stderr, "gpuann_searcher: searching on the CPU: %s\n", context.fallback_reason);
  }
  Caches caches(library, [&](const Notice& notice) { notify_supervisor(sockets, notice); });
  run_server(sockets,
             {.serve = [&](Channel& channel) { Session(library, caches, channel).serve(); },
              .on_hang_up = [&](Channel& channel) { library.api().cancel(channel.cancel_token()); },
              .on_tick =
                  [&] {
                    caches.check_all_files();
                    return true;
                  }});
}

// Tells backends for a while why it cannot work, and then makes way for another try.
[[noreturn]] void refuse(const Sockets& sockets, const char* reason) {
  std::fprintf(stderr, "gpuann_searcher: %s\n", reason);
  const Failure failure(OUTCOME_FAILED, reason);
  int ticks = 0;
  run_server(sockets, {.serve =
                           [&](Channel& channel) {
                             while (channel.receive()) channel.reply_failure(failure);
                           },
                       .on_hang_up = [](Channel&) {},
                       .on_tick = [&] { return ++ticks < kTicksOfRefusal; }});
}

}  // namespace
}  // namespace searcher

int main(int argc, char** argv) {
  if (argc != searcher::kArgumentCount) {
    std::fputs("gpuann_searcher is part of the PostgreSQL extension, which starts it.\n", stderr);
    return EXIT_FAILURE;
  }
  const auto megabytes = [](const char* text) { return std::strtoull(text, nullptr, 10) << 20; };
  const searcher::Sockets sockets{.listener = std::atoi(argv[1]), .lifeline = std::atoi(argv[2])};
  const searcher::Configuration configuration{.devices = argv[3],
                                              .gpu_budget_bytes = megabytes(argv[4]),
                                              .host_budget_bytes = megabytes(argv[5]),
                                              .threads = std::atoi(argv[6])};
  searcher::end_with_supervisor();
  searcher::allow_many_files();
  searcher::volunteer_for_oom_killer();
  try {
    searcher::serve(sockets, configuration);
  } catch (const searcher::Failure& failure) {
    searcher::refuse(sockets, failure.what());
  }
}
