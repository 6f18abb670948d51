/* The filters of gpuann_search: JSON objects, such as {"shop": 7, "day": {">=": "2026-01-01"}}. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_FILTERS_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_FILTERS_H

#include "postgres.h"

#include "nodes/execnodes.h"
#include "utils/jsonb.h"

#include "plugins/postgres/filter/filter.h"

typedef struct BatchFilter {
  Filter filter;
  List* hashed; /* what a row of the table must be tested for again */
} BatchFilter;

/* Its keys name columns of `index`. Gives NULL if every row passes, and refuses a bad filter. */
const BatchFilter* parse_filter(Relation index, Jsonb* object);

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
