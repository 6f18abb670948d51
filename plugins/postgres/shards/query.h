/* A statement that only reads, on its way to a shard and back. Any number may be under way, to one
 * shard or several. A shard's failure is an error here. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHARDS_QUERY_H
#define GPUANN_PLUGINS_POSTGRES_SHARDS_QUERY_H

#include "postgres.h"

#include "funcapi.h"

#include "plugins/postgres/shards/link.h"

typedef struct ShardQuery {
  dlist_node place; /* in its link's `unread`; `next` is NULL if it is not there */
  Route route;
  const char* statement;
  bool will_recur; /* and so is worth preparing */
  int parameter_count;
  const char** values;
  int* lengths;
  int* formats;
  Link* link;
  PGresult* result;
  bool is_answered;
  MemoryContextCallback cleanup;
} ShardQuery;

/* It lasts as long as the current memory context, whose end cancels it. */
ShardQuery* create_shard_query(const Route* route, const char* statement, int most_parameters);

void add_text_parameter(ShardQuery* query, const char* text);

/* pgvector's types, and arrays of them, go in binary. */
void add_typed_parameter(ShardQuery* query, Oid type, NullableDatum value);

/* A value's text, as any server reads it whatever its settings. */
char* portable_text(Oid type, Datum value);

/* Returns once it is sent. */
void send_shard_query(ShardQuery* query);

/* Gives the number of its rows, which must have so many columns. */
int await_shard_rows(ShardQuery* query, int columns);

/* NULL for NULL. */
char* shard_text(const ShardQuery* query, int row, int column);

/* Reads every column of a row, as the types of `input`. */
void read_shard_row(const ShardQuery* query, int row, AttInMetadata* input, Datum* values,
                    bool* nulls);

#endif
