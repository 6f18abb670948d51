#include "plugins/postgres/batch/one_by_one.h"

#include <math.h>

#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "plugins/postgres/batch/columns.h"
#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/vector.h"

/* The caller's values are its parameters, so they stay out of its text. */
typedef struct Statement {
  StringInfoData text;
  int count;
  Oid* types;
  Datum* values;
} Statement;

/* Gives how the text refers to it. */
static const char* add_parameter(Statement* statement, Oid type, Datum value) {
  statement->types[statement->count] = type;
  statement->values[statement->count] = value;
  return psprintf("$%d", ++statement->count);
}

static const char* write_expression(Relation index, Node* expression) {
  const Oid table = index->rd_index->indrelid;
  return psprintf(
      "(%s)", deparse_expression(expression, deparse_context_for(get_rel_name(table), table), false,
                                 false));
}

static const char* write_column(Relation index, int column) {
  const AttrNumber* sources = index->rd_index->indkey.values;
  if (sources[column] != InvalidAttrNumber) {
    return quote_identifier(get_attname(index->rd_index->indrelid, sources[column], false));
  }
  int place = 0;
  for (int i = 0; i < column; ++i) place += sources[i] == InvalidAttrNumber;
  return write_expression(index, list_nth(RelationGetIndexExpressions(index), place));
}

static const char* add_array_parameter(Statement* statement, const Condition* set) {
  int16 length;
  bool by_value;
  char alignment;
  get_typlenbyvalalign(set->type, &length, &by_value, &alignment);
  const ArrayType* array =
      construct_array(set->values, set->count, set->type, length, by_value, alignment);
  return add_parameter(statement, get_array_type(set->type), PointerGetDatum(array));
}

static void append_condition(Statement* statement, Relation index, const Condition* condition) {
  StringInfo text = &statement->text;
  const char* column = write_column(index, condition->column);
  if (type_is_enum(condition->type) &&
      TupleDescAttr(RelationGetDescr(index), condition->column)->atttypid != condition->type) {
    /* A domain over an enum has no operators. */
    column = psprintf("%s::%s", column, format_type_be_qualified(condition->type));
  }
  const int32 comparison = condition->comparison;
  if (comparison == GPUANN_COMPARE_IS_NULL) {
    appendStringInfo(text, " AND %s IS NULL", column);
  } else if (comparison == GPUANN_COMPARE_IS_NOT_NULL ||
             (comparison == GPUANN_COMPARE_NOT_IN && condition->count == 0)) {
    appendStringInfo(text, " AND %s IS NOT NULL", column);
  } else if (comparison == GPUANN_COMPARE_IN || comparison == GPUANN_COMPARE_NOT_IN) {
    appendStringInfo(text, " AND %s OPERATOR(pg_catalog.%s (%s)", column,
                     comparison == GPUANN_COMPARE_IN ? "=) ANY" : "<>) ALL",
                     add_array_parameter(statement, condition));
  } else {
    appendStringInfo(text, " AND %s OPERATOR(pg_catalog.%s) %s", column,
                     name_comparison(comparison),
                     add_parameter(statement, condition->type, condition->values[0]));
  }
}

static Statement write_statement(const BatchOptions* options, Relation index,
                                 const NeighbourQuery* query) {
  List* conditions = query->filter ? query->filter->conditions : NIL;
  const int room = 1 + list_length(conditions);
  Statement statement = {.types = palloc_array(Oid, room), .values = palloc_array(Datum, room)};
  StringInfo text = &statement.text;
  const Oid type = index->rd_opcintype[0];
  initStringInfo(text);
  appendStringInfo(text, "SELECT %d, ", query->number);
  generate_operator_clause(
      text, write_column(index, 0), type, distance_operator(index),
      add_parameter(&statement, type, make_vector(&options->shape, query->vector)), type);
  for (int i = kOwnColumns; i < options->result->natts; ++i) {
    appendStringInfo(text, ", %s",
                     quote_identifier(NameStr(TupleDescAttr(options->result, i)->attname)));
  }

  List* predicate = RelationGetIndexPredicate(index);
  appendStringInfo(
      text, " FROM %s WHERE %s",
      quote_qualified_identifier(get_namespace_name(RelationGetNamespace(options->table)),
                                 RelationGetRelationName(options->table)),
      write_expression(index, (Node*)make_ands_explicit(predicate)));
  foreach_ptr(Condition, condition, conditions) append_condition(&statement, index, condition);
  appendStringInfo(text, " ORDER BY 2 LIMIT %d", options->k);
  return statement;
}

/* The rows that have no distance come last, and a batch leaves them out. */
static void keep_rows(const BatchOptions* options, NeighbourQuery* query,
                      MemoryContext row_memory) {
  Datum* values = palloc_array(Datum, options->result->natts);
  bool* nulls = palloc_array(bool, options->result->natts);
  MemoryContext outer = MemoryContextSwitchTo(row_memory);
  for (uint64 i = 0; i < SPI_processed; ++i) {
    heap_deform_tuple(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, values, nulls);
    if (nulls[kDistanceColumn] || isnan(DatumGetFloat8(values[kDistanceColumn]))) break;
    query->nearest[query->count++] =
        (Neighbour){DatumGetFloat8(values[kDistanceColumn]),
                    FORM_MINIMAL_TUPLE(options->result, values, nulls)};
  }
  MemoryContextSwitchTo(outer);
}

void find_nearest_one_by_one(const BatchOptions* options, Relation index, NeighbourQuery* queries,
                             int count) {
  MemoryContext row_memory = CurrentMemoryContext;
  for (NeighbourQuery* query = queries; query < queries + count; ++query) {
    SPI_connect(); /* its memory lasts for one query */
    const Statement statement = write_statement(options, index, query);
    const int status = SPI_execute_with_args(statement.text.data, statement.count, statement.types,
                                             statement.values, NULL, true, 0);
    if (status != SPI_OK_SELECT) {
      elog(ERROR, "could not search the shards: %s", SPI_result_code_string(status));
    }
    keep_rows(options, query, row_memory);
    SPI_finish();
  }
}
