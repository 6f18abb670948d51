/* A connection to a shard, which lasts from one query to the next. There is one for each user
 * mapping, in libpq's pipeline mode. Every wait on it can be cancelled. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_LINK_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_LINK_H

#include "postgres.h"

#include "lib/ilist.h"
#include "nodes/pg_list.h"

#include "plugins/postgres/shards/libpq.h"
#include "plugins/postgres/shards/routes.h"

typedef struct Link {
  Oid mapping;
  PGconn* connection; /* NULL if it is closed */
  bool is_stale;      /* its server or its mapping may have been altered */
  bool has_answered;
  bool is_set_up;
  List* prepared;    /* statements, each named by its place */
  dlist_head unread; /* the requests that it has yet to answer, oldest first */
} Link;

/* Connects if need be. */
Link* open_link(const Route* route);

/* Takes every request out of `unread`. */
void close_link(Link* link);

/* Waits for any of these WL_SOCKET_* events. */
void await_link(const Link* link, int events);

#endif
