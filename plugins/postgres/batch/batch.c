#include "plugins/postgres/batch/batch.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rls.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/batch/access.h"
#include "plugins/postgres/batch/columns.h"
#include "plugins/postgres/batch/one_by_one.h"
#include "plugins/postgres/batch/shards.h"
#include "plugins/postgres/search/search.h"
#include "plugins/postgres/vector.h"

enum { kMostRowsOfGroup = 1 << 17, kMostBytesToShard = 4 << 20 };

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

BatchSearch begin_batch(FunctionCallInfo fcinfo, TupleDesc result) {
  ArrayType* queries = PG_GETARG_ARRAYTYPE_P(1);
  const int k = PG_GETARG_INT32(2);
  BatchSearch batch = {.target = open_target(PG_GETARG_OID(0))};
  Relation table = batch.target.table;
  Relation index = batch.target.index;
  const Columns columns = match_columns(result, table);
  check_privileges(table, index, columns.sources, columns.count);
  check_arguments(index, queries, k);
  open_parts(&batch.target);

  const bool has_row_security =
      check_enable_rls(RelationGetRelid(table), InvalidOid, false) == RLS_ENABLED;
  batch.options = (BatchOptions){table, has_row_security, shape_of_column(index), result, k, false};
  batch.queries = elements_of(queries, "queries");
  if (PG_NARGS() > 3) batch.filters = filters_of(PG_GETARG_ARRAYTYPE_P(3), batch.queries.count);
  batch.group_size = kMostRowsOfGroup / k;
  if (batch.target.shards) {
    const size_t fitting = kMostBytesToShard / vector_bytes(&batch.options.shape);
    batch.group_size = (int)Min((size_t)batch.group_size, fitting);
  }
  return batch;
}

/* The local partitions are searched while the shards are. */
static void find_nearest_in_parts(const BatchSearch* batch, NeighbourQuery* queries, int count) {
  const BatchOptions* options = &batch->options;
  const Target* target = &batch->target;
  if (count == 0) return;
  List* sent = target->shards ? send_to_shards(options, target, queries, count) : NIL;
  if (target->shards && !sent) {
    find_nearest_one_by_one(options, target->index, queries, count);
    return;
  }
  foreach_ptr(RelationData, part, target->parts) find_nearest(options, part, queries, count);
  merge_from_shards(options, sent, queries, count);
}

/* As in SQL, a NULL filter passes no row. */
QueryGroup answer_group(const BatchSearch* batch, int first) {
  const int end = Min(first + batch->group_size, batch->queries.count);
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
  find_nearest_in_parts(batch, queries, count);
  return (QueryGroup){queries, count};
}
