/* What the searches of one plan node did, for EXPLAIN ANALYZE. */
#ifndef GPUANN_PLUGINS_POSTGRES_SEARCH_WORK_H
#define GPUANN_PLUGINS_POSTGRES_SEARCH_WORK_H

#include "postgres.h"

#include "portability/instr_time.h"

#include "plugins/postgres/protocol.h"

typedef struct Work {
  char device[sizeof((SearchSummary){0}.device)]; /* empty if the search process made no search */
  bool holds_codes;
  int64 probes;
  int64 rows_scanned;
  int64 rows_reranked;
  int64 loads;
  instr_time sync_time; /* for loading, catching up, and waiting while others do */
  int64 page_searches;
  char fallback[256]; /* why the search process last failed */
} Work;

#endif
