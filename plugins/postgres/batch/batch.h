/* A call with an index, an array of queries, k and perhaps filters. Its queries are answered in
 * groups, since their rows are held outside work_mem. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_BATCH_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_BATCH_H

#include "postgres.h"

#include "fmgr.h"

#include "plugins/postgres/batch/nearest.h"
#include "plugins/postgres/batch/target.h"

typedef struct Elements {
  Datum* values;
  bool* nulls;
  int count;
} Elements;

typedef struct BatchSearch {
  BatchOptions options;
  Target target; /* for the caller to close */
  Elements queries;
  Elements filters; /* none, one for all the queries, or one for each */
  int group_size;
} BatchSearch;

/* Checks the call's arguments, and the caller's right to the columns of `result`. */
BatchSearch begin_batch(FunctionCallInfo fcinfo, TupleDesc result);

/* Those of its queries that can have any rows. */
typedef struct QueryGroup {
  NeighbourQuery* queries;
  int count;
} QueryGroup;

/* Answers the group that begins with query `first`, in the current memory context. */
QueryGroup answer_group(const BatchSearch* batch, int first);

#endif
