/* The background worker that runs the search process. A worker that dies by a signal restarts the
 * whole cluster, so this one does nothing else, and its child has no shared memory. Each ends when
 * the other does, and the next backend that needs them starts both again. The postmaster does
 * so instead if the module is preloaded. */
#ifndef GPUANN_PLUGINS_POSTGRES_CLIENT_SUPERVISOR_H
#define GPUANN_PLUGINS_POSTGRES_CLIENT_SUPERVISOR_H

#include "postgres.h"

#include <sys/un.h>

#include "postmaster/bgworker.h"

extern const struct sockaddr_un kSearcherAddress;

/* Gives NULL if no worker is free. */
BackgroundWorkerHandle* launch_supervisor(void);

/* While shared_preload_libraries is processed. */
void register_lasting_supervisor(void);

/* Whether the search process has yet to get its device ready, and so would not answer. */
bool is_searcher_starting(void);

/* Has all sessions plan the table's queries anew, and forget what they knew of the index. With
 * invalid OIDs it does so for every table. */
void announce_new_state(Oid database, Oid table, Oid index);

PGDLLEXPORT void gpuann_supervise(Datum is_lasting);

#endif
