/* gpuann_search: the nearest rows of each of an array of queries. */
#include "postgres.h"

#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rls.h"

#include "plugins/postgres/batch/access.h"
#include "plugins/postgres/batch/columns.h"
#include "plugins/postgres/batch/nearest.h"
#include "plugins/postgres/batch/target.h"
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
  Target target;
  Elements queries;
  Elements filters; /* none, one for all the queries, or one for each */
  List* parts;      /* the open indexes that have pages */
  Tuplestorestate* output;
} BatchSearch;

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
      filter = parse_filter(batch->target.index, DatumGetJsonbP(filters->values[place]));
    }
    const char* vector =
        vectors->nulls[i] ? NULL : components_of(&batch->options.shape, vectors->values[i]);
    if (!vector) continue;
    queries[count++] =
        (NeighbourQuery){i + 1, vector, filter, palloc_array(Neighbour, batch->options.k), 0};
  }
  foreach_ptr(RelationData, part, batch->target.parts)
      find_nearest(&batch->options, part, queries, count);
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
  ArrayType* queries = PG_GETARG_ARRAYTYPE_P(1);
  const int k = PG_GETARG_INT32(2);
  check_own_columns(fcinfo);
  InitMaterializedSRF(fcinfo, 0);
  const ReturnSetInfo* result = (const ReturnSetInfo*)fcinfo->resultinfo;

  Target target = open_target(PG_GETARG_OID(0));
  Relation table = target.table;
  Relation index = target.index;
  const Columns columns = match_columns(result->setDesc, table);
  check_privileges(table, index, columns.sources, columns.count);
  check_arguments(index, queries, k);
  open_parts(&target);
  if (target.has_shards) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot search \"%s\": its table has foreign partitions",
                   RelationGetRelationName(index)));
  }

  const bool has_row_security =
      check_enable_rls(RelationGetRelid(table), InvalidOid, false) == RLS_ENABLED;
  BatchSearch batch = {
      .options = {table, has_row_security, shape_of_column(index), result->setDesc, k},
      .target = target,
      .queries = elements_of(queries, "queries"),

      .output = result->setResult};
  if (PG_NARGS() > 3) batch.filters = filters_of(PG_GETARG_ARRAYTYPE_P(3), batch.queries.count);
  answer_queries(&batch);

  close_target(&target);
  PG_RETURN_VOID();
}
