/* Sending a whole batch to the gpuann_search of every foreign partition's shard. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_SHARDS_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_SHARDS_H

#include "postgres.h"

#include "plugins/postgres/batch/nearest.h"
#include "plugins/postgres/batch/target.h"

/* Gives what is under way. It sends nothing, and gives NIL, unless every shard has a like index,
 * may be asked outside the transaction, and has only rows that the caller may see. */
List* send_to_shards(const BatchOptions* options, const Target* target,
                     const NeighbourQuery* queries, int count);

/* Waits for their rows, and merges them into each query's nearest. */
void merge_from_shards(const BatchOptions* options, List* sent, NeighbourQuery* queries, int count);

#endif
