/* Distances as SQL's operator gives them, from the vectors in the pages. */
#ifndef GPUANN_PLUGINS_POSTGRES_SEARCH_EXACT_H
#define GPUANN_PLUGINS_POSTGRES_SEARCH_EXACT_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"
#include "plugins/postgres/search/hits.h"

/* The `most` nearest of the rows that `meta` counts and the filter passes. It needs no search
 * process. */
Answer search_pages(Relation index, const Meta* meta, Question question, int64 most);

/* Gives the hits of the search process the operator's own distances, and sorts them by those. It
 * drops any whose row has gone, or is newer than `clock`. Gives how many of the `k` nearest came
 * from the later half. */
int measure_hits(Relation index, const Shape* shape, uint64 clock, const char* query, int k,
                 Answer* answer);

#endif
