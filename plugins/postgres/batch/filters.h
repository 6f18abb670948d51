/* The filters of gpuann_search: JSON objects, such as {"shop": 7, "day": {">=": "2026-01-01"}}. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_FILTERS_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_FILTERS_H

#include "postgres.h"

#include "nodes/execnodes.h"
#include "utils/jsonb.h"

#include "plugins/postgres/filter/filter.h"

typedef struct Condition {
  int column; /* of the index */
  int32 comparison;
  Oid type; /* of the values */
  int count;
  Datum* values;
} Condition;

typedef struct BatchFilter {
  Filter filter;
  List* conditions; /* the same, as Conditions */
  bool has_hashes;  /* so a row of the table must be tested again */
} BatchFilter;

/* Its keys name columns of `index`. Gives NULL if every row passes, and refuses a bad filter. */
const BatchFilter* parse_filter(Relation index, Jsonb* object);

/* The operator of a GPUANN_COMPARE_EQUAL to GPUANN_COMPARE_GREATER_OR_EQUAL. */
const char* name_comparison(int32 comparison);

/* Works out the columns of an index for rows of its table. */
typedef struct Rechecker {
  Relation index;
  IndexInfo* info;
  EState* state;
} Rechecker;

Rechecker create_rechecker(Relation index);
void free_rechecker(Rechecker* rechecker);

/* For a row whose attributes pass the filter, which may be NULL. */
bool truly_passes(const Rechecker* rechecker, const BatchFilter* filter, TupleTableSlot* row);

#endif
