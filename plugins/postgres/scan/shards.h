/* Telling postgres_fdw partitions how many rows are wanted, and asking them all at once.
 *
 * postgres_fdw sends a partition the ORDER BY but not the LIMIT. A shard that does not know how
 * many rows will be pulled can be both sorted and whole only by reading every vector. And
 * postgres_fdw runs side by side only under an Append, whereas an order needs a Merge Append. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_SHARDS_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_SHARDS_H

#include "postgres.h"

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* `plan` gives the rows of `query` in order. Limits each remote query whose rows all reach it. */
void limit_shards(Plan* plan, const Query* query);

/* If all of its rows come from such queries, makes `*plan` run them at once, and gives true. It
 * then gives all their rows, in any order. */
bool ask_shards_at_once(Plan** plan);

#endif
