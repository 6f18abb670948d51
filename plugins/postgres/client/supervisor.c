#include "plugins/postgres/client/supervisor.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/pmsignal.h"
#include "storage/sinval.h"
#include "utils/guc.h"

#include "plugins/postgres/protocol.h"
#include "plugins/postgres/settings.h"
#include "plugins/postgres/warm/rota.h"

/* Backups leave this folder out. The paths are relative to the data directory, where every server
 * process works, so they are short enough for a socket however long that is. */
const struct sockaddr_un kSearcherAddress = {AF_UNIX, PG_STAT_TMP_DIR "/gpuann.sock"};
static const char kLockPath[] = PG_STAT_TMP_DIR "/gpuann.lock";

enum { kSecondMs = 1000, kLongestEndingMs = 10000, kRestartSeconds = 5 };

static BackgroundWorker describe_supervisor(bool is_lasting) {
  return (BackgroundWorker){.bgw_name = "gpuann supervisor",
                            .bgw_type = "gpuann supervisor",
                            .bgw_flags = BGWORKER_SHMEM_ACCESS,
                            .bgw_start_time = BgWorkerStart_ConsistentState,
                            .bgw_restart_time = is_lasting ? kRestartSeconds : BGW_NEVER_RESTART,
                            .bgw_library_name = "gpuann",
                            .bgw_function_name = "gpuann_supervise",
                            .bgw_main_arg = BoolGetDatum(is_lasting)};
}

void register_lasting_supervisor(void) {
  BackgroundWorker worker = describe_supervisor(true);
  RegisterBackgroundWorker(&worker);
}

BackgroundWorkerHandle* launch_supervisor(void) {
  BackgroundWorker worker = describe_supervisor(false);
  BackgroundWorkerHandle* handle = NULL;
  return RegisterDynamicBackgroundWorker(&worker, &handle) ? handle : NULL;
}

bool is_searcher_starting(void) { return access(STARTING_FILE, F_OK) == 0; }

/* The messages need no commit and no WAL. */
void announce_new_state(Oid database, Oid table, Oid index) {
  const SharedInvalidationMessage messages[] = {{.rc = {SHAREDINVALRELCACHE_ID, database, index}},
                                                {.rc = {SHAREDINVALRELCACHE_ID, database, table}}};
  SendSharedInvalidMessages(messages, OidIsValid(table) ? 2 : 1);
}

static int check(int result, const char* action, const char* object) {
  if (result < 0) {
    ereport(ERROR, errcode_for_file_access(),
            errmsg("gpuann could not %s \"%s\": %m", action, object));
  }
  return result;
}

/* The lock lasts as long as this process. A lasting supervisor waits for it. */
static bool become_only_supervisor(bool is_lasting) {
  const int file = check(open(kLockPath, O_CREAT | O_RDWR | O_CLOEXEC, 0600), "open", kLockPath);
  while (flock(file, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) check(-1, "lock", kLockPath);
    if (!is_lasting || ShutdownRequestPending) return false;
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, kSecondMs,
              PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
  }
  return true;
}

/* Backends can connect from now on, and wait in its queue while the search process starts. */
static int listen_on_socket(void) {
  const char* path = kSearcherAddress.sun_path;
  const int listener = check(socket(AF_UNIX, SOCK_STREAM, 0), "create", path);
  unlink(path);
  check(bind(listener, (const struct sockaddr*)&kSearcherAddress, sizeof kSearcherAddress), "bind",
        path);
  check(chmod(path, 0600), "protect", path);
  check(listen(listener, SOMAXCONN), "listen on", path);
  return listener;
}

/* Beside this module, which dynamic_library_path may have found outside the server's folder. */
static char* searcher_path(void) {
  Dl_info module;
  if (!dladdr(kLockPath, &module)) elog(ERROR, "could not find the file of gpuann's module");
  char* folder = pstrdup(module.dli_fname);
  get_parent_directory(folder);
  return psprintf("%s/gpuann_searcher", folder);
}

static pid_t spawn_searcher(int listener, int lifeline) {
  char* arguments[] = {searcher_path(),
                       psprintf("%d", listener),
                       psprintf("%d", lifeline),
                       settings.devices,
                       psprintf("%d", settings.gpu_megabytes),
                       psprintf("%d", settings.host_megabytes),
                       psprintf("%d", settings.threads),
                       NULL};
  pid_t pid = 0;
  errno = posix_spawn(&pid, arguments[0], NULL, NULL, arguments, environ);
  check(errno == 0 ? 0 : -1, "run", arguments[0]);
  return pid;
}

/* Reloads the configuration, and says whether that changed a setting of the search process. */
static bool reload_changes_settings(void) {
  Settings old = settings;
  old.devices = pstrdup(old.devices);
  ConfigReloadPending = false;
  ProcessConfigFile(PGC_SIGHUP);
  const bool same =
      strcmp(old.devices, settings.devices) == 0 && old.gpu_megabytes == settings.gpu_megabytes &&
      old.host_megabytes == settings.host_megabytes && old.threads == settings.threads;
  pfree(old.devices);
  return !same;
}

/* Seconds are counted, not read from a clock, so that a pause of the whole machine is not one. */
static bool is_overdue(int64 silent_seconds) {
  return settings.heartbeat_seconds != 0 && silent_seconds > settings.heartbeat_seconds;
}

/* Gives false if the search process has ended. */
static bool read_notice(int lifeline, bool* has_served) {
  Notice notice = {0};
  if (recv(lifeline, &notice, sizeof notice, 0) <= 0) return false;
  *has_served |= notice.is_loaded != 0;
  if (OidIsValid(notice.index) && !notice.is_loaded) {
    announce_new_state(notice.database, notice.table, notice.index);
  }
  return true;
}

/* Waits until the search process has to go. Gives true if it has ended or frozen by itself. */
static bool watch_searcher(int lifeline, bool* has_served) {
  const int events = WL_LATCH_SET | WL_SOCKET_READABLE | WL_POSTMASTER_DEATH | WL_TIMEOUT;
  for (int64 silent_seconds = 0; !is_overdue(silent_seconds);) {
    tend_rota();
    const int seen = WaitLatchOrSocket(MyLatch, events, lifeline, kSecondMs, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    if (ShutdownRequestPending || (seen & WL_POSTMASTER_DEATH)) return false;
    if (ConfigReloadPending && reload_changes_settings()) return false;
    if (access(kSearcherAddress.sun_path, F_OK) != 0) return false; /* nobody could reach it */
    if (seen & WL_TIMEOUT) ++silent_seconds;
    if (seen & WL_SOCKET_READABLE) {
      if (!read_notice(lifeline, has_served)) return true;
      silent_seconds = 0;
    }
  }
  ereport(LOG, errmsg("gpuann search process has stopped responding"));
  return true;
}

/* Gives its wait status. One that is stuck in a driver must not hold up the server's shutdown. */
static int end_searcher(pid_t searcher) {
  kill(searcher, SIGKILL); /* it holds nothing worth saving */
  int status = SIGKILL;
  for (int ms = 0; ms < kLongestEndingMs && waitpid(searcher, &status, WNOHANG) == 0; ++ms) {
    pg_usleep(1000);
  }
  return status;
}

static void supervise(void) {
  /* Each side sees the lifeline close when the other ends, and the child sends Notices on it. */
  int lifeline[2];
  check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, lifeline), "create", "lifeline");
  check(fcntl(lifeline[0], F_SETFD, FD_CLOEXEC), "keep", "lifeline");
  close(check(open(STARTING_FILE, O_CREAT | O_WRONLY, 0600), "create", STARTING_FILE));
  const int listener = listen_on_socket();
  const pid_t searcher = spawn_searcher(listener, lifeline[1]);
  close(listener);
  close(lifeline[1]);

  bool has_served = false;
  const bool ended = watch_searcher(lifeline[0], &has_served);
  unlink(kSearcherAddress.sun_path);
  /* Plans that count on a loaded index would otherwise wait for its next load. */
  if (has_served && PostmasterIsAlive()) announce_new_state(InvalidOid, InvalidOid, InvalidOid);
  const int status = end_searcher(searcher);
  if (ended) {
    ereport(LOG, errmsg("gpuann search process (PID %d) ended: %s", (int)searcher,
                        wait_result_to_str(status)));
  }
}

void gpuann_supervise(Datum is_lasting) {
  pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  BackgroundWorkerUnblockSignals();
  if (become_only_supervisor(DatumGetBool(is_lasting))) {
    if (ConfigReloadPending) reload_changes_settings();
    supervise();
  }
  if (DatumGetBool(is_lasting)) proc_exit(1); /* with 0 it would not be started again */
}
