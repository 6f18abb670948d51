/* The columns of gpuann_search, which its caller lists: the query's number, the distance, and any
 * of the table's. */
#ifndef GPUANN_PLUGINS_POSTGRES_SQL_COLUMNS_H
#define GPUANN_PLUGINS_POSTGRES_SQL_COLUMNS_H

#include "postgres.h"

#include "executor/tuptable.h"
#include "utils/relcache.h"

typedef struct Columns {
  TupleDesc result;
  int count;           /* of the table's */
  AttrNumber* sources; /* their numbers in the table */
  Datum* values;       /* room for a row of the result */
  bool* nulls;
} Columns;

/* Finds the columns by name, and refuses a list that does not suit the table. */
Columns match_columns(TupleDesc result, Relation table);

MinimalTuple form_result(const Columns* columns, int query, double distance, TupleTableSlot* row);

#endif
