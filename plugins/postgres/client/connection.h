/* A backend's connection to the search process, which lasts from one query to the next. Waiting on
 * it can be cancelled, so the caller must hold no buffer lock. */
#ifndef GPUANN_PLUGINS_POSTGRES_CLIENT_CONNECTION_H
#define GPUANN_PLUGINS_POSTGRES_CLIENT_CONNECTION_H

#include "postgres.h"

#include <sys/uio.h>

#include "plugins/postgres/protocol.h"

typedef struct Reply {
  Outcome outcome;
  const char* body; /* in the current memory context, and followed by a NUL */
  size_t size;
} Reply;

/* The parts of a request's body, as the two arguments that send_request and ask take. */
#define PARTS(...) (const struct iovec[]){__VA_ARGS__}, lengthof(((struct iovec[]){__VA_ARGS__}))
#define PART(data, size) \
  { (void*)(data), (size) }
#define WHOLE(string) PART((string).data, (string).len)

/* Connects, starting the search process if need be. If it cannot, it gives the reason. */
const char* reach_searcher(void);

/* Connects only if the search process is running. */
bool find_searcher(void);

/* Makes requests, and gives the reply that says how they went. */
typedef Reply (*Conversation)(void* argument);

/* Holds a conversation on the open connection. An error hangs up, which cancels what it began. */
Reply converse(Conversation conversation, void* argument);

/* Connects and converses, and starts over if the search process dies meanwhile. */
Reply converse_persistently(Conversation conversation, void* argument);

/* These are for conversations. A failure to send shows in the reply. */
void send_request(Request kind, const struct iovec* parts, int count);
Reply receive_reply(void);
Reply ask(Request kind, const struct iovec* parts, int count);
void hang_up(void);

/* Turns a good reply whose body is shorter than `size` into a failure. */
Reply expect_size(Reply reply, size_t size);

#endif
