/* Running postgres_fdw's scans of shards over connections of our own. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_DIRECT_SCAN_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_DIRECT_SCAN_H

#include "postgres.h"

#include "nodes/execnodes.h"

/* `shards` has the plans of those scans. Gives whether all of them can be run so. */
bool can_scan_directly(List* shards, EState* state);

/* For a tree that was begun with EXEC_FLAG_EXPLAIN_ONLY, so that postgres_fdw did nothing. */
void take_over_scans(PlanState* node, List* shards);

/* For a tree that runs again because another transaction has updated a row. Older minor releases,
 * such as 18.0, then take any scan of no table for a join that is to be rechecked, and postgres_fdw
 * crashes for lack of a local plan. */
void prepare_for_rechecks(PlanState* node);

#endif
