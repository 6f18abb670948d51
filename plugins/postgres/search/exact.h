/* Searching the pages themselves, which needs no search process. */
#ifndef GPUANN_PLUGINS_POSTGRES_SEARCH_EXACT_H
#define GPUANN_PLUGINS_POSTGRES_SEARCH_EXACT_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"
#include "plugins/postgres/search/hits.h"

/* The `most` nearest of the rows that `meta` counts, among those that rank after `floor` unless
 * that is NULL. With `query` NULL they all tie. */
Answer search_pages(Relation index, const Meta* meta, const char* query, int64 most,
                    const Hit* floor);

#endif
