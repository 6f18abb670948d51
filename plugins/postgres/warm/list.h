/* The indexes that were in use, which the search process lists in WARM_FOLDER. */
#ifndef GPUANN_PLUGINS_POSTGRES_WARM_LIST_H
#define GPUANN_PLUGINS_POSTGRES_WARM_LIST_H

#include "postgres.h"

#include "nodes/pg_list.h"

/* Each gives OIDs. The first needs no connection, and unlists the indexes of dropped databases. */
List* list_databases(void);
List* list_indexes(Oid database);

void unlist_index(Oid database, Oid index);

#endif
