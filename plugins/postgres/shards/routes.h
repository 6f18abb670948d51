/* When a shard may be searched over a connection of gpuann's own.
 *
 * postgres_fdw begins a transaction, and opens and closes a cursor, on one shard after another, and
 * keeps its connections to itself. A connection of our own needs one round trip, but is outside
 * that transaction. So it is used only where that makes no difference. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_ROUTES_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_ROUTES_H

#include "postgres.h"

#include "foreign/foreign.h"

/* A foreign server, as one user reaches it. */
typedef struct Route {
  ForeignServer* server;
  UserMapping* mapping;
  bool needs_password; /* since the user must not borrow the server's own identity */
} Route;

bool is_postgres_fdw(Oid server);

/* Whether the transaction has written to no foreign table, and wants no lasting snapshot. */
bool may_bypass_transaction(void);

/* Gives false if it is left to postgres_fdw to connect, or to refuse. */
bool find_route(Oid server, Oid user, Route* route);

/* The value of an option among these DefElems, or `otherwise`. */
const char* find_option(List* options, const char* name, const char* otherwise);

#endif
