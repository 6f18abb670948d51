/* Running postgres_fdw's scans of shards over connections of our own. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_DIRECT_SCAN_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_DIRECT_SCAN_H

#include "postgres.h"

#include "nodes/execnodes.h"

/* `shards` has the plans of those scans. Gives whether all of them can be run so. */
bool can_scan_directly(List* shards, EState* state);

/* For a tree that was begun with EXEC_FLAG_EXPLAIN_ONLY, so that postgres_fdw did nothing. */
void take_over_scans(PlanState* node, List* shards);

#endif
