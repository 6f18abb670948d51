/* The indexes that were in use, which the search process lists in WARM_FOLDER. An entry is
 * outdated once its index has been dropped, or has been rebuilt in another file. */
#ifndef GPUANN_PLUGINS_POSTGRES_WARM_LIST_H
#define GPUANN_PLUGINS_POSTGRES_WARM_LIST_H

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* Each gives OIDs. The first needs no connection, and unlists the indexes of dropped databases. */
List* list_databases(bool only_outdated);
List* list_indexes(Oid database);

/* Gives InvalidOid unless the index has an outdated entry. */
Oid table_if_outdated(Oid database, Oid index);

void relist_index(Relation index);
void unlist_index(Oid database, Oid index);

#endif
