/* Telling postgres_fdw partitions how many rows are wanted, and asking them all at once.
 *
 * postgres_fdw sends a partition the ORDER BY but not the LIMIT. A shard that does not know how
 * many rows will be pulled can be both sorted and whole only by reading every vector. And
 * postgres_fdw runs side by side only under an Append, whereas an order needs a Merge Append. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_PLANS_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_PLANS_H

#include "postgres.h"

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Whether it is a scan by postgres_fdw that gives every row that it gets. */
bool is_shard(const Plan* plan);

/* `plan` gives the rows of the query in order. Limits each remote query whose rows all reach it. */
void limit_shards(Plan* plan, const PlannerInfo* root);

/* If `*plan` merges partitions, and some are such queries, makes it run those at once. It then
 * gives the rows of all partitions in any order. Gives the new Append, or NULL. */
Append* ask_shards_at_once(Plan** plan);

/* Those of such a plan, in which each other partition lies under a node of another kind. */
List* list_shards(Plan* plan);

#endif
