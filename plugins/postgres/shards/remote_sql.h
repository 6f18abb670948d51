/* Editing the statement that postgres_fdw has written for a scan of one shard, which is sorted. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_REMOTE_SQL_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_REMOTE_SQL_H

#include "postgres.h"

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* Adds the query's LIMIT and OFFSET, as a LIMIT. */
void send_limit(ForeignScan* scan, const Query* query);

/* Has the shard give the value of its first sort key, and not the vector that it comes from unless
 * that is wanted too. `key` is the number by which the target list knows it. The scan is then of
 * no table, as a remote join is. One that has a system column or the whole row stays as it is. */
void ask_for_distance(ForeignScan* scan, Index key);

#endif
