/* The plan node GpuannTopK, which stands under a Limit. It gathers LIMIT + OFFSET rows, sorts them
 * and only then returns any. So the scans below may give their rows in rough order, and whatever
 * filters or joins lie between, the answer is sorted and has all the rows that were asked for. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_TOP_K_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_TOP_K_H

#include "postgres.h"

#include "nodes/pathnodes.h"

void register_top_k(void);

/* `scans` has the numbers of the GpuannScans that give `input` its order. If foreign partitions
 * do, they are sent the LIMIT, and if possible all at once. `fallback`, unless it is NULL, gives
 * the same rows without those scans, and takes over once they have cost about as much as it does.
 */
Path* create_top_k_path(RelOptInfo* final_rel, Path* input, List* scans, Path* fallback);

#endif
