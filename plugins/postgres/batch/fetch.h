/* Turning many hits into rows of gpuann_search's result. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_FETCH_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_FETCH_H

#include "postgres.h"

#include "plugins/postgres/batch/columns.h"
#include "plugins/postgres/batch/filters.h"
#include "plugins/postgres/search/search.h"

typedef struct Candidate {
  Hit hit;
  const BatchFilter* filter; /* or NULL */
  int query;                 /* its number in the result */
  ItemPointerData tid;       /* of the version that the caller's snapshot sees */
  MinimalTuple row;          /* NULL if there is none, or it fails the filter */
} Candidate;

/* Sets `tid` and `row` of each candidate. `table` is the one that the searched index is on. */
void fetch_candidates(const Search* search, Relation table, const Columns* columns,
                      Candidate* candidates, int count);

#endif
