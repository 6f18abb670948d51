/* The nearest rows that the caller may see, for many queries, in one table that has pages. */
#ifndef GPUANN_PLUGINS_POSTGRES_BATCH_NEAREST_H
#define GPUANN_PLUGINS_POSTGRES_BATCH_NEAREST_H

#include "postgres.h"

#include "access/htup.h"
#include "access/tupdesc.h"
#include "utils/relcache.h"

#include "plugins/postgres/batch/filters.h"

typedef struct Neighbour {
  double distance;
  MinimalTuple row; /* of the result */
} Neighbour;

typedef struct NeighbourQuery {
  int number; /* from 1 */
  const char* vector;
  const BatchFilter* filter; /* or NULL */
  Neighbour* nearest;        /* room for k, nearest first */
  int count;
} NeighbourQuery;

typedef struct BatchOptions {
  Relation table; /* that the caller's index is on, and whose row security counts */
  bool has_row_security;
  Shape shape; /* of the queries */
  TupleDesc result;
  int k;
  bool must_be_exact;
} BatchOptions;

/* Keeps the k nearest of the query's own and of `found`, which is sorted too. */
void merge_neighbours(NeighbourQuery* query, const Neighbour* found, int count, int k);

/* Merges the rows of `index`, which is on the table or a partition, into each query's nearest. */
void find_nearest(const BatchOptions* options, Relation index, NeighbourQuery* queries, int count);

#endif
