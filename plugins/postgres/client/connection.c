#include "plugins/postgres/client/connection.h"

#include <sys/socket.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/pmsignal.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/client/supervisor.h"

enum {
  kMostParts = 10,
  kMostConversations = 3,
  kSendBufferBytes = 4 << 20, /* the system lowers it to its limit */
  kFirstReadBytes = 2048,     /* a whole reply to a scan's first rounds */
  kWakeMicroseconds = 100000,
  kMostLaunches = 10,
  kLaunchPauseMs = 20,
  kStartPollMs = 2,
  kStartTimeoutMs = 10000,
  kRestAfterFailureMs = 2000
};

static const Reply kLost = {OUTCOME_LOST, "the search process ended", 0};

static int connection = -1;

/* After a failure this backend starts no search process for a while. */
static const char* last_failure;
static TimestampTz rest_until;

static uint32 wait_event(void) {
  static uint32 event;
  if (event == 0) event = WaitEventExtensionNew("GpuannSearchProcess");
  return event;
}

void hang_up(void) {
  if (connection < 0) return;
  close(connection);
  ReleaseExternalFD();
  connection = -1;
}

/* The socket blocks, so that a query costs one system call each way and none to wait. With a
 * timeout set, a signal ends such a call instead of restarting it. */
static void configure_socket(void) {
  const struct timeval timeout = {.tv_usec = kWakeMicroseconds};
  const int bytes = kSendBufferBytes;
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  setsockopt(connection, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

bool find_searcher(void) {
  if (connection >= 0) return true;
  if (!AcquireExternalFD()) return false;
  connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connection < 0) {
    ReleaseExternalFD();
    return false;
  }
  configure_socket();
  const struct sockaddr* address = (const struct sockaddr*)&kSearcherAddress;
  if (connect(connection, address, sizeof kSearcherAddress) != 0) hang_up();
  return connection >= 0;
}

static void pause_for(long milliseconds) {
  WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, wait_event());
  ResetLatch(MyLatch);
  CHECK_FOR_INTERRUPTS();
}

static void await_socket(BackgroundWorkerHandle* supervisor, TimestampTz deadline) {
  pid_t pid;
  while (!find_searcher() && GetBackgroundWorkerPid(supervisor, &pid) != BGWH_STOPPED &&
         GetCurrentTimestamp() < deadline) {
    pause_for(kStartPollMs);
  }
}

/* Several backends may do this at once, and an old supervisor may be on its way out. All but one
 * of the new ones then end at once, so a failure is worth a few more tries. */
static const char* start_searcher(void) {
  const TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), kStartTimeoutMs);
  BackgroundWorkerHandle* supervisor = NULL;
  for (int launch = 0; launch < kMostLaunches; ++launch) {
    supervisor = launch_supervisor();
    if (supervisor) await_socket(supervisor, deadline);
    if (connection < 0) pause_for(kLaunchPauseMs);
    if (find_searcher()) return NULL;
  }
  return supervisor ? "the search process did not start; the server's log says why"
                    : "no background worker is free; raise max_worker_processes";
}

static void rest_after(const char* failure) {
  last_failure = failure;
  rest_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), kRestAfterFailureMs);
}

const char* reach_searcher(void) {
  if (find_searcher()) return NULL;
  if (GetCurrentTimestamp() < rest_until) return last_failure;
  const char* failure = start_searcher();
  if (failure) rest_after(failure);
  return failure;
}

Reply converse(Conversation conversation, void* argument) {
  Reply reply;
  PG_TRY();
  { reply = conversation(argument); }
  PG_CATCH();
  {
    hang_up();
    PG_RE_THROW();
  }
  PG_END_TRY();
  return reply;
}

Reply converse_persistently(Conversation conversation, void* argument) {
  Reply reply = kLost;
  for (int i = 0; i < kMostConversations && reply.outcome == OUTCOME_LOST; ++i) {
    const char* failure = reach_searcher();
    if (failure) return (Reply){.outcome = OUTCOME_FAILED, .body = failure};
    reply = converse(conversation, argument);
  }
  if (reply.outcome == OUTCOME_LOST) {
    rest_after("the search process keeps ending; the server's log says why");
  }
  return reply;
}

/* Takes the result of a send or a receive, and gives how many bytes it moved. */
static size_t count_moved(ssize_t result) {
  const bool only_woke = result < 0 && (errno == EINTR || errno == EAGAIN);
  pgstat_report_wait_end();
  if (result > 0) return result;
  if (!only_woke || !PostmasterIsAlive()) hang_up();
  CHECK_FOR_INTERRUPTS();
  return 0;
}

void send_request(Request kind, const struct iovec* parts, int count) {
  MessageHeader header = {.version = PROTOCOL_VERSION, .kind = kind};
  struct iovec rest[1 + kMostParts] = {{&header, sizeof header}};
  for (int i = 0; i < count; ++i) {
    header.size += parts[i].iov_len;
    rest[1 + i] = parts[i];
  }
  int left = 1 + count;
  while (left > 0 && connection >= 0) {
    const struct msghdr message = {.msg_iov = rest, .msg_iovlen = left};
    pgstat_report_wait_start(wait_event());
    const size_t sent = count_moved(sendmsg(connection, &message, MSG_NOSIGNAL));
    left = compute_remaining_iovec(rest, rest, left, sent);
  }
}

/* Reads from `least` to `most` bytes, or fewer if the connection breaks. Gives their number. */
static size_t receive_bytes(char* into, size_t least, size_t most) {
  size_t done = 0;
  while (done < least && connection >= 0) {
    pgstat_report_wait_start(wait_event());
    done += count_moved(recv(connection, into + done, most - done, 0));
  }
  return done;
}

Reply receive_reply(void) {
  MessageHeader header;
  char first[kFirstReadBytes];
  const size_t received = receive_bytes(first, sizeof header, sizeof first);
  if (connection < 0) return kLost;
  memcpy(&header, first, sizeof header);
  if (header.version != PROTOCOL_VERSION) {
    hang_up();
    return (Reply){
        .outcome = OUTCOME_FAILED,
        .body = "this session has another version of gpuann; reconnect, or restart the server"};
  }

  char* body = palloc_extended(header.size + 1, MCXT_ALLOC_HUGE);
  const size_t early = Min(received - sizeof header, header.size);
  memcpy(body, first + sizeof header, early);
  receive_bytes(body + early, header.size - early, header.size - early);
  body[header.size] = '\0';
  return connection < 0 ? kLost : (Reply){(Outcome)header.kind, body, header.size};
}

Reply ask(Request kind, const struct iovec* parts, int count) {
  send_request(kind, parts, count);
  return receive_reply();
}

Reply expect_size(Reply reply, size_t size) {
  if (reply.outcome != OUTCOME_OK || reply.size >= size) return reply;
  hang_up();
  return (Reply){.outcome = OUTCOME_FAILED, .body = "the search process gave too short a reply"};
}
