#include "plugins/postgres/batch/shards.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/batch/columns.h"
#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/shards/query.h"
#include "plugins/postgres/vector.h"

/* Has a shard write the call for its table $1, if that has an index for the metric $2 whose columns
 * include $3, and begin with the first of those, of type $5. $4 are the columns of the result. */
static const char kWriteCall[] =
    "SELECT format('SELECT * FROM %s.gpuann_search(%s::oid, $1::%s[], $2::integer, $3::jsonb[])"
    " AS (\"gpuann query\" integer, \"gpuann distance\" float8%s)',"
    " extnamespace::regnamespace, indexrelid, opcintype::regtype, wanted.list)"
    " FROM pg_extension, pg_index, pg_class t, pg_opclass c, pg_amop, pg_am am, LATERAL ("
    "SELECT count(*), string_agg(format(', %I %s', attname, format_type(atttypid, -1)), ''"
    " ORDER BY place) AS list FROM unnest($4::name[]) WITH ORDINALITY AS w (name, place)"
    " JOIN pg_attribute ON attrelid = indrelid AND attname = name AND attgenerated <> 'v') wanted"
    " WHERE extname = 'gpuann' AND extversion <> '1.0.0' AND indrelid = to_regclass($1)"
    " AND t.oid = indrelid AND (relkind = 'p' OR NOT relhassubclass) AND indisvalid"
    " AND indpred IS NULL AND c.oid = indclass[0] AND am.oid = opcmethod AND amname = 'gpuann'"
    " AND amopfamily = opcfamily AND amopstrategy = $2::integer AND opcintype = to_regtype($5)"
    " AND indkey[0] = (SELECT attnum FROM pg_attribute"
    " WHERE attrelid = indrelid AND attname = ($3::name[])[1])"
    " AND $3 <@ ARRAY(SELECT attname FROM pg_attribute"
    " WHERE attrelid = indrelid AND attnum = ANY (indkey)) AND wanted.count = cardinality($4)"
    " AND has_table_privilege(indrelid, 'SELECT') AND has_schema_privilege(extnamespace, 'USAGE')"
    " LIMIT 1";

typedef struct Shard {
  Oid table; /* the foreign one */
  Route route;
  const char* keys[INDEX_MAX_KEYS]; /* the names that the index's columns have there */
  ShardQuery* query;
} Shard;

static const char* remote_column(Oid table, const char* name) {
  const AttrNumber column = get_attnum(table, name);
  return column > 0 ? find_option(GetForeignColumnOptions(table, column), "column_name", name)
                    : name;
}

static void add_texts(ShardQuery* query, const char** texts, int count) {
  Datum* values = palloc_array(Datum, count);
  for (int i = 0; i < count; ++i) values[i] = CStringGetTextDatum(texts[i]);
  const ArrayType* array = construct_array(values, count, TEXTOID, -1, false, TYPALIGN_INT);
  add_text_parameter(query, portable_text(TEXTARRAYOID, PointerGetDatum(array)));
}

/* `key_count` of the index's columns are needed. */
static void ask_for_call(Shard* shard, const BatchOptions* options, Relation index, int key_count) {
  List* names = GetForeignTable(shard->table)->options;
  ShardQuery* query = shard->query = create_shard_query(&shard->route, kWriteCall, 5);
  query->will_recur = true;
  add_text_parameter(query, quote_qualified_identifier(
                                find_option(names, "schema_name",
                                            get_namespace_name(get_rel_namespace(shard->table))),
                                find_option(names, "table_name", get_rel_name(shard->table))));
  add_text_parameter(query, psprintf("%d", options->shape.metric));

  for (int i = 0; i < key_count; ++i) {
    const AttrNumber key = index->rd_index->indkey.values[i];
    shard->keys[i] =
        remote_column(shard->table, get_attname(index->rd_index->indrelid, key, false));
  }
  add_texts(query, shard->keys, key_count);
  const int count = options->result->natts - kOwnColumns;
  const char** columns = palloc_array(const char*, count);
  for (int i = 0; i < count; ++i) {
    columns[i] = remote_column(shard->table,
                               NameStr(TupleDescAttr(options->result, kOwnColumns + i)->attname));
  }
  add_texts(query, columns, count);
  add_text_parameter(query, format_type_be_qualified(index->rd_opcintype[0]));
  send_shard_query(query);
}

static void append_condition(StringInfo json, const Condition* condition) {
  const int32 comparison = condition->comparison;
  const bool is_set = comparison == GPUANN_COMPARE_IN || comparison == GPUANN_COMPARE_NOT_IN;
  const bool is_equality = comparison == GPUANN_COMPARE_IN || comparison == GPUANN_COMPARE_IS_NULL;
  const bool is_plain = !is_set && condition->count > 0;
  appendStringInfo(json, "\"%s\": %s",
                   is_plain      ? name_comparison(comparison)
                   : is_equality ? "="
                                 : "<>",
                   is_set     ? "["
                   : is_plain ? ""
                              : "null");
  for (int i = 0; i < condition->count; ++i) {
    if (i > 0) appendStringInfoChar(json, ',');
    escape_json(json, portable_text(condition->type, condition->values[i]));
  }
  if (is_set) appendStringInfoChar(json, ']');
}

/* The caller's own text could mean something else there, as a time with no zone does. The
 * conditions on one column lie together. */
static const char* write_filter(const Shard* shard, const BatchFilter* filter) {
  if (!filter) return "{}";
  StringInfoData json;
  initStringInfo(&json);
  int column = 0;
  foreach_ptr(Condition, condition, filter->conditions) {
    appendStringInfoString(&json, column == 0 ? "{" : column == condition->column ? "," : "},");
    if (column != condition->column) {
      column = condition->column;
      escape_json(&json, shard->keys[column]);
      appendStringInfoString(&json, ": {");
    }
    append_condition(&json, condition);
  }
  appendStringInfoString(&json, "}}");
  return json.data;
}

static void add_filters(const Shard* shard, const NeighbourQuery* queries, int count) {
  bool are_same = true;
  for (int i = 1; i < count; ++i) are_same &= queries[i].filter == queries[0].filter;
  if (are_same) count = 1;
  const char** filters = palloc_array(const char*, count);
  for (int i = 0; i < count; ++i) filters[i] = write_filter(shard, queries[i].filter);
  add_texts(shard->query, filters, count);
}

/* The rows of a shard have its own OID of the table, and have met none of this server's policies.
 */
static bool suits_shards(const BatchOptions* options, Relation index) {
  for (int i = kOwnColumns; i < options->result->natts; ++i) {
    if (strcmp(NameStr(TupleDescAttr(options->result, i)->attname), "tableoid") == 0) return false;
  }
  return !options->has_row_security && !RelationGetIndexExpressions(index) &&
         !RelationGetIndexPredicate(index) && may_bypass_transaction();
}

/* Gives NIL unless all can be reached. */
static List* find_shards(List* tables) {
  List* shards = NIL;
  foreach_oid(table, tables) {
    GetFdwRoutineByRelId(table); /* refuses a session that may read no foreign table */
    const Oid server = GetForeignTable(table)->serverid;
    Shard* shard = palloc0_object(Shard);
    shard->table = table;
    if (!is_postgres_fdw(server) || !find_route(server, GetUserId(), &shard->route)) return NIL;
    shards = lappend(shards, shard);
  }
  return shards;
}

static int count_needed_keys(const NeighbourQuery* queries, int count) {
  int keys = 1;
  for (const NeighbourQuery* query = queries; query < queries + count; ++query) {
    foreach_ptr(Condition, condition, query->filter ? query->filter->conditions : NIL) {
      keys = Max(keys, condition->column + 1);
    }
  }
  return keys;
}

List* send_to_shards(const BatchOptions* options, const Target* target,
                     const NeighbourQuery* queries, int count) {
  List* shards = suits_shards(options, target->index) ? find_shards(target->shards) : NIL;
  const int keys = count_needed_keys(queries, count);
  foreach_ptr(Shard, shard, shards) ask_for_call(shard, options, target->index, keys);
  bool have_calls = shards != NIL;
  foreach_ptr(Shard, shard, shards) {
    have_calls &= await_shard_rows(shard->query, 1) == 1 && shard_text(shard->query, 0, 0);
  }
  if (!have_calls) return NIL;

  const Oid type = target->index->rd_opcintype[0];
  Datum* vectors = palloc_array(Datum, count);
  for (int i = 0; i < count; ++i) vectors[i] = make_vector(&options->shape, queries[i].vector);
  const NullableDatum all = {
      PointerGetDatum(construct_array(vectors, count, type, -1, false, TYPALIGN_INT)), false};
  foreach_ptr(Shard, shard, shards) {
    shard->query = create_shard_query(&shard->route, shard_text(shard->query, 0, 0), 3);
    add_typed_parameter(shard->query, get_array_type(type), all);
    add_text_parameter(shard->query, psprintf("%d", options->k));
    add_filters(shard, queries, count);
    send_shard_query(shard->query);
  }
  return shards;
}

/* They come by query, nearest first. */
static void merge_rows(const BatchOptions* options, ShardQuery* answer, NeighbourQuery* queries,
                       int count) {
  TupleDesc result = options->result;
  AttInMetadata* input = TupleDescGetAttInMetadata(result);
  Datum* values = palloc_array(Datum, result->natts);
  bool* nulls = palloc_array(bool, result->natts);
  Neighbour* found = palloc_array(Neighbour, options->k);
  int found_count = 0;
  const int rows = await_shard_rows(answer, result->natts);
  for (int row = 0; row < rows; ++row) {
    read_shard_row(answer, row, input, values, nulls);
    const int place = DatumGetInt32(values[kQueryColumn]) - 1;
    if (nulls[kQueryColumn] || nulls[kDistanceColumn] || place < 0 || place >= count) {
      ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
              errmsg("server \"%s\" gave a row for no query", answer->route.server->servername));
    }
    values[kQueryColumn] = Int32GetDatum(queries[place].number);
    found[found_count++] = (Neighbour){DatumGetFloat8(values[kDistanceColumn]),
                                       FORM_MINIMAL_TUPLE(result, values, nulls)};
    const char* next = row + 1 < rows ? shard_text(answer, row + 1, kQueryColumn) : NULL;
    if (found_count < options->k && next &&
        strcmp(next, shard_text(answer, row, kQueryColumn)) == 0)
      continue;
    merge_neighbours(&queries[place], found, found_count, options->k);
    found_count = 0;
  }
}

void merge_from_shards(const BatchOptions* options, List* sent, NeighbourQuery* queries,
                       int count) {
  foreach_ptr(Shard, shard, sent) merge_rows(options, shard->query, queries, count);
}
