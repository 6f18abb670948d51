/* The columns of gpuann_search, which its caller lists: the query's number, the distance, and any
 * of the table's. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_COLUMNS_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_COLUMNS_H

#include "postgres.h"

#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/relcache.h"

enum { kQueryColumn, kDistanceColumn, kOwnColumns };

typedef struct Columns {
  TupleDesc result;
  int count;           /* of the table's */
  AttrNumber* sources; /* their numbers in the table */
  Datum* values;       /* room for a row of the result */
  bool* nulls;
} Columns;

/* Refuses a call whose list of columns is missing, or does not start with those two. */
void check_own_columns(FunctionCallInfo call);

/* Finds the columns by name, and refuses a list that does not suit the table. */
Columns match_columns(TupleDesc result, Relation table);

MinimalTuple form_result(const Columns* columns, int query, double distance, TupleTableSlot* row);

#endif
