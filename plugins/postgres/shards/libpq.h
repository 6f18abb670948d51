/* The functions of libpq, from the copy that postgres_fdw is linked with. So a server that has no
 * shards never loads it. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_LIBPQ_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_LIBPQ_H

#include "postgres.h"

#include "libpq-fe.h"

/* clang-format off */
#define FOR_EACH_LIBPQ_FUNCTION(DO) \
  DO(PQclear) \
  DO(PQconndefaults) \
  DO(PQconnectPoll) \
  DO(PQconnectStartParams) \
  DO(PQconnectionUsedPassword) \
  DO(PQconninfoFree) \
  DO(PQconsumeInput) \
  DO(PQenterPipelineMode) \
  DO(PQerrorMessage) \
  DO(PQfinish) \
  DO(PQflush) \
  DO(PQgetResult) \
  DO(PQgetisnull) \
  DO(PQgetvalue) \
  DO(PQisBusy) \
  DO(PQnfields) \
  DO(PQntuples) \
  DO(PQpipelineSync) \
  DO(PQresultErrorField) \
  DO(PQresultStatus) \
  DO(PQsendPrepare) \
  DO(PQsendQueryParams) \
  DO(PQsendQueryPrepared) \
  DO(PQsetnonblocking) \
  DO(PQsocket) \
  DO(PQstatus)
/* clang-format on */

typedef struct Libpq {
#define DECLARE_LIBPQ_FUNCTION(name) __typeof__(name)*(name);
  FOR_EACH_LIBPQ_FUNCTION(DECLARE_LIBPQ_FUNCTION)
} Libpq;

extern Libpq libpq;

/* Fills that, unless it is full. */
void load_libpq(void);

#endif
