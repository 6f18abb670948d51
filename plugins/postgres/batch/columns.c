#include "plugins/postgres/batch/columns.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "plugins/postgres/server_versions.h"

void check_own_columns(FunctionCallInfo call) {
  TupleDesc result;
  if (get_call_result_type(call, NULL, &result) != TYPEFUNC_COMPOSITE ||
      result->natts < kOwnColumns || TupleDescAttr(result, kQueryColumn)->atttypid != INT4OID ||
      TupleDescAttr(result, kDistanceColumn)->atttypid != FLOAT8OID) {
    ereport(
        ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
        errmsg("the first two columns of gpuann_search must be of types integer and float8"),
        errhint("Write FROM gpuann_search(...) AS hits (query integer, distance float8, ...)."));
  }
}

static AttrNumber find_column(Relation table, const FormData_pg_attribute* wanted) {
  const char* name = NameStr(wanted->attname);
  if (strcmp(name, "ctid") == 0) return SelfItemPointerAttributeNumber;
  if (strcmp(name, "tableoid") == 0) return TableOidAttributeNumber;

  const AttrNumber number = attnameAttNum(table, name, false);
  if (number == InvalidAttrNumber) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
            errmsg("column \"%s\" of relation \"%s\" does not exist", name,
                   RelationGetRelationName(table)));
  }
  const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table), number - 1);
  if (column->attgenerated && column->attgenerated != ATTRIBUTE_GENERATED_STORED) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("gpuann_search cannot give the virtual column \"%s\"", name),
            errhint("Join the table on its key."));
  }
  return number;
}

static void check_type(Relation table, AttrNumber number, const FormData_pg_attribute* wanted) {
  const Oid type = attnumTypeId(table, number);
  const int32 modifier =
      number > 0 ? TupleDescAttr(RelationGetDescr(table), number - 1)->atttypmod : -1;
  if (wanted->atttypid != type || (wanted->atttypmod != -1 && wanted->atttypmod != modifier)) {
    ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("column \"%s\" is listed as %s, but is of type %s", NameStr(wanted->attname),
                   format_type_with_typemod(wanted->atttypid, wanted->atttypmod),
                   format_type_with_typemod(type, modifier)));
  }
}

Columns match_columns(TupleDesc result, Relation table) {
  const int count = result->natts - kOwnColumns;
  const Columns columns = {result, count, palloc_array(AttrNumber, count),
                           palloc_array(Datum, result->natts), palloc0_array(bool, result->natts)};
  for (int i = 0; i < count; ++i) {
    const FormData_pg_attribute* wanted = TupleDescAttr(result, kOwnColumns + i);
    columns.sources[i] = find_column(table, wanted);
    check_type(table, columns.sources[i], wanted);
  }
  return columns;
}

MinimalTuple form_result(const Columns* columns, int query, double distance, TupleTableSlot* row) {
  Datum* values = columns->values;
  bool* nulls = columns->nulls;
  values[kQueryColumn] = Int32GetDatum(query);
  values[kDistanceColumn] = Float8GetDatum(distance);
  for (int i = 0; i < columns->count; ++i) {
    const AttrNumber source = columns->sources[i];
    bool* is_null = &nulls[kOwnColumns + i];
    values[kOwnColumns + i] =
        source > 0 ? slot_getattr(row, source, is_null) : slot_getsysattr(row, source, is_null);
  }
  return FORM_MINIMAL_TUPLE(columns->result, values, nulls);
}
