/* A batch on a table that has foreign partitions, for when they cannot be sent it whole. Each of
 * its queries is an ordinary ORDER BY ... LIMIT, so the shards are asked as for any other: all at
 * once, in the caller's transaction and under its policies. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_ONE_BY_ONE_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_ONE_BY_ONE_H

#include "postgres.h"

#include "plugins/postgres/batch/nearest.h"

/* Finds each query's nearest in the whole table, whose index is `index`. */
void find_nearest_one_by_one(const BatchOptions* options, Relation index, NeighbourQuery* queries,
                             int count);

#endif
