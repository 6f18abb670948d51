/* gpuann_search: the nearest rows of each of an array of queries. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/batch/access.h"
#include "plugins/postgres/batch/columns.h"
#include "plugins/postgres/batch/nearest.h"
#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/scratch.h"
#include "plugins/postgres/search/search.h"
#include "plugins/postgres/vector.h"

/* Queries are answered in groups with up to this many rows, which are held outside work_mem. */
enum { kMostRowsOfGroup = 1 << 17 };

typedef struct Elements {
  Datum* values;
  bool* nulls;
  int count;
} Elements;

typedef struct BatchSearch {
  BatchOptions options;
  Relation index;
  Elements queries;
  Elements filters; /* none, one for all the queries, or one for each */
  List* parts;      /* the open indexes that have pages */
  Tuplestorestate* output;
} BatchSearch;

static void refuse_index(Oid index, int code, const char* reason) {
  const char* name = get_rel_name(index);
  ereport(ERROR, errcode(code),
          errmsg("cannot search \"%s\": %s", name ? name : psprintf("%u", index), reason));
}

/* Whether the index may lack old versions of rows that the caller's snapshot still sees. */
static bool is_too_new(Relation index) {
  const TransactionId creator = HeapTupleHeaderGetXmin(index->rd_indextuple->t_data);
  if (!index->rd_index->indcheckxmin) return false;
  return TransactionIdIsCurrentTransactionId(creator)
             ? IsolationUsesXactSnapshot()
             : XidInMVCCSnapshot(creator, GetActiveSnapshot());
}

static void check_usable(Relation index) {
  const Oid id = RelationGetRelid(index);
  const int code = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
  if (!index->rd_index->indisvalid) refuse_index(id, code, "it is not valid");
  if (is_too_new(index)) refuse_index(id, code, "it is newer than this transaction's snapshot");
  if (!RelationIsPermanent(index) && RecoveryInProgress()) {
    refuse_index(id, code, "it is unlogged, and this is a standby");
  }
}

static void check_readable(Relation table) {
  if (RELATION_IS_OTHER_TEMP(table)) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot access temporary tables of other sessions"));
  }
  if (!RelationIsScannable(table)) {
    ereport(
        ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
        errmsg("materialized view \"%s\" has not been populated", RelationGetRelationName(table)),
        errhint("Use the REFRESH MATERIALIZED VIEW command."));
  }
}

/* Tables are locked before their indexes, as everywhere. Only the tables know whether a partition
 * is being detached. */
static List* open_parts(Relation table, Relation index) {
  const bool is_partitioned = table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
  List* tables = is_partitioned
                     ? find_all_inheritors(RelationGetRelid(table), AccessShareLock, NULL)
                     : list_make1_oid(RelationGetRelid(table));
  foreach_oid(id, tables) {
    if (get_rel_relkind(id) != RELKIND_FOREIGN_TABLE) continue;
    refuse_index(RelationGetRelid(index), ERRCODE_FEATURE_NOT_SUPPORTED,
                 "its table has foreign partitions");
  }
  List* parts = NIL;
  foreach_oid(id, find_all_inheritors(RelationGetRelid(index), NoLock, NULL)) {
    const bool has_pages = get_rel_relkind(id) == RELKIND_INDEX;
    if (!has_pages || !list_member_oid(tables, IndexGetRelation(id, true))) continue;
    parts = lappend(parts, index_open(id, AccessShareLock));
    check_usable(llast(parts));
  }
  return parts;
}

static Elements elements_of(ArrayType* array, const char* name) {
  if (ARR_NDIM(array) > 1) {
    ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
            errmsg("the array of %s has %d dimensions, but must have 1", name, ARR_NDIM(array)));
  }
  Elements elements;
  deconstruct_array(array, ARR_ELEMTYPE(array), -1, false, TYPALIGN_INT, &elements.values,
                    &elements.nulls, &elements.count);
  return elements;
}

static Elements filters_of(ArrayType* array, int queries) {
  const Elements filters = elements_of(array, "filters");
  if (filters.count != 1 && filters.count != queries) {
    ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
            errmsg("there are %d filters, but must be 1, or one for each of the %d queries",
                   filters.count, queries));
  }
  return filters;
}

static void check_arguments(Relation index, ArrayType* queries, int k) {
  if (k < 1 || k > kMostK) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("k is %d, but must be from 1 to %d", k, kMostK));
  }
  if (ARR_ELEMTYPE(queries) != index->rd_opcintype[0]) {
    ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("the queries are of type %s, but index \"%s\" is on %s",
                   format_type_be(ARR_ELEMTYPE(queries)), RelationGetRelationName(index),
                   format_type_be(index->rd_opcintype[0])));
  }
}

static void put_results(const BatchSearch* batch, const NeighbourQuery* queries, int count) {
  TupleTableSlot* slot = MakeSingleTupleTableSlot(batch->options.result, &TTSOpsMinimalTuple);
  for (const NeighbourQuery* query = queries; query < queries + count; ++query) {
    /* The rows lie in the order of the table's pages. */
    for (int i = 0; i < query->count; ++i) __builtin_prefetch(query->nearest[i].row);
    for (int i = 0; i < query->count; ++i) {
      tuplestore_puttupleslot(batch->output,
                              ExecStoreMinimalTuple(query->nearest[i].row, slot, false));
    }
  }
  ExecDropSingleTupleTableSlot(slot);
}

/* Answers the queries from `first` to before `end`. As in SQL, a NULL filter passes no row. */
static void answer_group(const BatchSearch* batch, int first, int end) {
  const Elements* vectors = &batch->queries;
  const Elements* filters = &batch->filters;
  NeighbourQuery* queries = palloc_array(NeighbourQuery, end - first);
  const BatchFilter* filter = NULL;
  int count = 0;
  for (int i = first; i < end; ++i) {
    const int place = filters->count > 1 ? i : 0;
    if (filters->count > 0 && filters->nulls[place]) continue;
    if (filters->count > 1 || (filters->count == 1 && i == first)) {
      filter = parse_filter(batch->index, DatumGetJsonbP(filters->values[place]));
    }
    const char* vector =
        vectors->nulls[i] ? NULL : components_of(&batch->options.shape, vectors->values[i]);
    if (!vector) continue;
    queries[count++] =
        (NeighbourQuery){i + 1, vector, filter, palloc_array(Neighbour, batch->options.k), 0};
  }
  foreach_ptr(RelationData, part, batch->parts) find_nearest(&batch->options, part, queries, count);
  put_results(batch, queries, count);
}

static void answer_queries(const BatchSearch* batch) {
  MemoryContext outer = begin_scratch("gpuann group");
  const int count = batch->queries.count;
  const int group = kMostRowsOfGroup / batch->options.k;
  for (int first = 0; first < count; first += group) {
    answer_group(batch, first, Min(first + group, count));
    empty_scratch();
  }
  end_scratch(outer);
}

PG_FUNCTION_INFO_V1(gpuann_search);
Datum gpuann_search(PG_FUNCTION_ARGS) {
  const Oid index_id = PG_GETARG_OID(0);
  ArrayType* queries = PG_GETARG_ARRAYTYPE_P(1);
  const int k = PG_GETARG_INT32(2);
  check_own_columns(fcinfo);
  InitMaterializedSRF(fcinfo, 0);
  const ReturnSetInfo* result = (const ReturnSetInfo*)fcinfo->resultinfo;

  const Oid table_id = IndexGetRelation(index_id, true);
  if (!OidIsValid(table_id)) {
    refuse_index(index_id, ERRCODE_WRONG_OBJECT_TYPE, "it is not an index");
  }
  check_schema(table_id);
  Relation table = table_open(table_id, AccessShareLock);
  Relation index = index_open(index_id, AccessShareLock);
  if (!is_gpuann_index(index)) {
    refuse_index(index_id, ERRCODE_WRONG_OBJECT_TYPE, "it is not a gpuann index");
  }
  const Columns columns = match_columns(result->setDesc, table);
  check_privileges(table, index, columns.sources, columns.count);
  check_arguments(index, queries, k);
  check_readable(table);
  check_usable(index);

  const bool has_row_security = check_enable_rls(table_id, InvalidOid, false) == RLS_ENABLED;
  BatchSearch batch = {
      .options = {table, has_row_security, shape_of_column(index), result->setDesc, k},
      .index = index,
      .queries = elements_of(queries, "queries"),
      .parts = open_parts(table, index),
      .output = result->setResult};
  if (PG_NARGS() > 3) batch.filters = filters_of(PG_GETARG_ARRAYTYPE_P(3), batch.queries.count);
  answer_queries(&batch);

  foreach_ptr(RelationData, part, batch.parts) index_close(part, NoLock);
  index_close(index, NoLock);
  table_close(table, NoLock);
  PG_RETURN_VOID();
}
