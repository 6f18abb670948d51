/* The index that an SQL function is given, with its table and its partitions. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_TARGET_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_TARGET_H

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef struct Target {
  Relation table;
  Relation index;
  List* parts;  /* the open indexes that have pages */
  List* shards; /* OIDs of foreign partitions */
} Target;

/* Opens the table and the index, and refuses what is no gpuann index, or is in a closed schema. */
Target open_target(Oid index);

/* For when the caller's privileges have been checked. It refuses an index that cannot be read. */
void open_parts(Target* target);

void close_target(const Target* target);

#endif
