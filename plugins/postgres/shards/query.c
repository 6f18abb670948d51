#include "plugins/postgres/shards/query.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/vector.h"

enum { kMostPrepared = 64, kBinaryFormat = 1 };

/* The first five are those of postgres_fdw, whose SQL counts on them. The last ends a search that
 * nobody waits for. */
static const char kSetUp[] =
    "SELECT pg_catalog.set_config(name, value, false) FROM (VALUES ('search_path', 'pg_catalog'),"
    " ('timezone', 'GMT'), ('datestyle', 'ISO'), ('intervalstyle', 'postgres'),"
    " ('extra_float_digits', '3'), ('client_connection_check_interval', '1s')) AS v (name, value)";

static bool is_unread(const ShardQuery* query) { return query->place.next != NULL; }

static void forget_result(ShardQuery* query) {
  if (query->result) libpq.PQclear(query->result);
  query->result = NULL;
}

static void abandon_query(void* argument) {
  ShardQuery* query = argument;
  if (is_unread(query)) close_link(query->link);
  forget_result(query);
}

ShardQuery* create_shard_query(const Route* route, const char* statement, int most_parameters) {
  ShardQuery* query = palloc_object(ShardQuery);
  *query = (ShardQuery){.route = *route,
                        .statement = statement,
                        .values = palloc0_array(const char*, most_parameters),
                        .lengths = palloc0_array(int, most_parameters),
                        .formats = palloc0_array(int, most_parameters),
                        .cleanup = {.func = abandon_query, .arg = query}};
  MemoryContextRegisterResetCallback(CurrentMemoryContext, &query->cleanup);
  return query;
}

void add_text_parameter(ShardQuery* query, const char* text) {
  query->values[query->parameter_count++] = text;
}

char* portable_text(Oid type, Datum value) {
  static const char* const kSettings[][2] = {{"datestyle", "ISO"},
                                             {"intervalstyle", "postgres"},
                                             {"extra_float_digits", "3"},
                                             {"search_path", "pg_catalog"}};
  Oid output;
  bool is_varlena;
  getTypeOutputInfo(type, &output, &is_varlena);
  if (type == INT8OID || type == INT4OID || type == TEXTOID || type == UUIDOID) {
    return OidOutputFunctionCall(output, value);
  }
  const int level = NewGUCNestLevel();
  for (size_t i = 0; i < lengthof(kSettings); ++i) {
    set_config_option(kSettings[i][0], kSettings[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
                      true, 0, false);
  }
  char* text = OidOutputFunctionCall(output, value);
  AtEOXact_GUC(true, level);
  return text;
}

void add_typed_parameter(ShardQuery* query, Oid type, NullableDatum value) {
  const Oid element = get_element_type(type);
  if (value.isnull || element_type_of(OidIsValid(element) ? element : type) == 0) {
    add_text_parameter(query, value.isnull ? NULL : portable_text(type, value.value));
    return;
  }
  Oid output;
  bool is_varlena;
  getTypeBinaryOutputInfo(type, &output, &is_varlena);
  const bytea* bytes = OidSendFunctionCall(output, value.value);
  query->formats[query->parameter_count] = kBinaryFormat;
  query->lengths[query->parameter_count] = (int)VARSIZE(bytes) - VARHDRSZ;
  add_text_parameter(query, VARDATA(bytes));
}

/* ---- Sending. Each of these gives false if the connection has broken. */

/* Sets `place` to that of the statement among the link's prepared ones, or to -1. */
static bool prepare_statement(const ShardQuery* query, int* place) {
  Link* link = query->link;
  for (*place = 0; *place < list_length(link->prepared); ++*place) {
    if (strcmp(list_nth(link->prepared, *place), query->statement) == 0) return true;
  }
  if (!query->will_recur || *place == kMostPrepared) {
    *place = -1;
    return true;
  }
  MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
  link->prepared = lappend(link->prepared, pstrdup(query->statement));
  MemoryContextSwitchTo(outer);
  return libpq.PQsendPrepare(link->connection, psprintf("gpuann%d", *place), query->statement, 0,
                             NULL);
}

static bool queue_commands(const ShardQuery* query) {
  Link* link = query->link;
  PGconn* connection = link->connection;
  if (!link->is_set_up &&
      !libpq.PQsendQueryParams(connection, kSetUp, 0, NULL, NULL, NULL, NULL, 0)) {
    return false;
  }
  link->is_set_up = true;
  int place;
  if (!prepare_statement(query, &place)) return false;
  const int count = query->parameter_count;
  const bool is_queued =
      place >= 0 ? libpq.PQsendQueryPrepared(connection, psprintf("gpuann%d", place), count,
                                             query->values, query->lengths, query->formats, 0)
                 : libpq.PQsendQueryParams(connection, query->statement, count, NULL, query->values,
                                           query->lengths, query->formats, 0);
  return is_queued && libpq.PQpipelineSync(connection);
}

static bool transmit(ShardQuery* query) {
  Link* link = query->link = open_link(&query->route);
  forget_result(query);
  dlist_push_tail(&link->unread, &query->place);
  if (!queue_commands(query)) return false;
  int status;
  while ((status = libpq.PQflush(link->connection)) == 1) {
    await_link(link, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE);
    if (!libpq.PQconsumeInput(link->connection)) return false;
  }
  return status == 0;
}

/* A connection that has lain idle may have been ended long ago, as by the shard's restart. So only
 * the failure of a new one is an error. */
static void handle_breakage(const ShardQuery* query) {
  Link* link = query->link;
  const bool was_new = !link->has_answered;
  const char* reason = pchomp(libpq.PQerrorMessage(link->connection));
  close_link(link);
  if (!was_new) return;
  ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
          errmsg("lost the connection to server \"%s\"", query->route.server->servername),
          errdetail_internal("%s", reason));
}

void send_shard_query(ShardQuery* query) {
  while (!transmit(query)) handle_breakage(query);
}

/* ---- Receiving */

static bool has_failed(const ShardQuery* query) {
  return query->result && libpq.PQresultStatus(query->result) == PGRES_FATAL_ERROR;
}

/* Of the results of its oldest request, that keeps the first error or else the last rows. */
static bool read_result(Link* link) {
  while (libpq.PQisBusy(link->connection)) {
    await_link(link, WL_SOCKET_READABLE);
    if (!libpq.PQconsumeInput(link->connection)) return false;
  }
  ShardQuery* query = dlist_head_element(ShardQuery, place, &link->unread);
  PGresult* result = libpq.PQgetResult(link->connection);
  if (!result) return libpq.PQstatus(link->connection) == CONNECTION_OK;
  const ExecStatusType status = libpq.PQresultStatus(result);
  if ((status == PGRES_TUPLES_OK || status == PGRES_FATAL_ERROR) && !has_failed(query)) {
    forget_result(query);
    query->result = result;
    return true;
  }
  libpq.PQclear(result);
  if (status != PGRES_PIPELINE_SYNC) return true;
  dlist_pop_head_node(&link->unread)->next = NULL;
  query->is_answered = link->has_answered = true;
  if (has_failed(query)) close_link(link); /* its settings and statements may have been undone */
  return true;
}

static void report_failure(const ShardQuery* query) {
  const PGresult* result = query->result;
  const char* state = libpq.PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* message = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const char* detail = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
  const char* hint = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
  ereport(ERROR,
          errcode(state && strlen(state) == 5
                      ? MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4])
                      : ERRCODE_CONNECTION_FAILURE),
          errmsg_internal("%s", message ? message : "the shard gave no reason for its failure"),
          detail ? errdetail_internal("%s", detail) : 0, hint ? errhint("%s", hint) : 0,
          errcontext("on server \"%s\": %s", query->route.server->servername, query->statement));
}

static void await_answer(ShardQuery* query) {
  while (!query->is_answered) {
    if (!is_unread(query)) send_shard_query(query);
    if (!read_result(query->link)) handle_breakage(query);
  }
}

/* A prepared statement fails so once the shard has altered the type of one of its columns. */
static bool may_be_outdated(const ShardQuery* query) {
  if (!query->will_recur || !has_failed(query)) return false;
  const char* state = libpq.PQresultErrorField(query->result, PG_DIAG_SQLSTATE);
  return state && strcmp(state, unpack_sql_state(ERRCODE_FEATURE_NOT_SUPPORTED)) == 0;
}

int await_shard_rows(ShardQuery* query, int columns) {
  await_answer(query);
  if (may_be_outdated(query)) {
    query->will_recur = query->is_answered = false;
    await_answer(query);
  }
  if (has_failed(query)) report_failure(query);
  if (libpq.PQnfields(query->result) != columns) {
    ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
            errmsg("server \"%s\" gave other columns than were asked for",
                   query->route.server->servername));
  }
  return libpq.PQntuples(query->result);
}

char* shard_text(const ShardQuery* query, int row, int column) {
  return libpq.PQgetisnull(query->result, row, column)
             ? NULL
             : libpq.PQgetvalue(query->result, row, column);
}

void read_shard_row(const ShardQuery* query, int row, AttInMetadata* input, Datum* values,
                    bool* nulls) {
  CHECK_FOR_INTERRUPTS();
  for (int i = 0; i < input->tupdesc->natts; ++i) {
    char* text = shard_text(query, row, i);
    nulls[i] = text == NULL;
    values[i] =
        InputFunctionCall(&input->attinfuncs[i], text, input->attioparams[i], input->atttypmods[i]);
  }
}
