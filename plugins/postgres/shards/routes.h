/* When a shard may be searched over a connection of gpuann's own.
 *
 * postgres_fdw begins a transaction, and opens and closes a cursor, on one shard after another, and
 * keeps its connections to itself. A connection of our own needs one round trip, but is outside
 * that transaction. So it is used only where that makes no difference. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_ROUTES_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_ROUTES_H

#include "postgres.h"

#include "foreign/foreign.h"
#include "nodes/execnodes.h"

/* A foreign server, as one user reaches it. */
typedef struct Route {
  ForeignServer* server;
  UserMapping* mapping;
  bool needs_password; /* since the user must not borrow the server's own identity */
} Route;

bool is_postgres_fdw(Oid server);

/* Whether the transaction has made no use of postgres_fdw's, and wants no lasting snapshot. */
bool may_bypass_transaction(void);

int count_foreign_tables(const EState* statement);

/* For a statement that is starting, and leaves none of its foreign tables to postgres_fdw. */
void note_bypass(const EState* statement);

void install_route_hooks(void);

/* Gives false if it is left to postgres_fdw to connect, or to refuse. */
bool find_route(Oid server, Oid user, Route* route);

/* The value of an option among these DefElems, or `otherwise`. */
const char* find_option(List* options, const char* name, const char* otherwise);

#endif
