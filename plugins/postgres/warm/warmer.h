/* The background worker that loads indexes of one database, and then ends. */
#ifndef GPUANN_PLUGINS_POSTGRES_WARM_WARMER_H
#define GPUANN_PLUGINS_POSTGRES_WARM_WARMER_H

#include "postgres.h"

#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"

enum { kMostIndexesOfWarmer = BGW_EXTRALEN / sizeof(Oid) };

/* It loads the first of `indexes` as a query would. With none, it loads those of WARM_FOLDER into
 * whatever memory is free. Gives NULL if no worker is free. */
BackgroundWorkerHandle* launch_warmer(Oid database, List* indexes);

PGDLLEXPORT void gpuann_warm(Datum database);

#endif
