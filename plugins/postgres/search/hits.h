/* A query, and what one round of a search finds for it. */
#ifndef GPUANN_PLUGINS_POSTGRES_SEARCH_HITS_H
#define GPUANN_PLUGINS_POSTGRES_SEARCH_HITS_H

#include "postgres.h"

#include "plugins/postgres/filter/filter.h"

typedef struct Question {
  const char* vector;
  const Filter* filter; /* or NULL */
} Question;

typedef struct Hit {
  int64 id;        /* for find_rows, which knows whether the row is still there */
  double distance; /* as the operator gives it */
} Hit;

typedef struct Answer {
  Hit* hits; /* nearest first */
  int64 count;
  bool is_complete; /* it has every row, so no wider round is needed */
} Answer;

#endif
