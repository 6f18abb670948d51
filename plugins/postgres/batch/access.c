#include "plugins/postgres/batch/access.h"

#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/params.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/vector.h"

void check_schema(Oid table) {
  const char* schema = get_namespace_name(get_rel_namespace(table));
  if (schema) LookupExplicitNamespace(schema, false); /* else the table has just been dropped */
}

static Bitmapset* add_column(Bitmapset* set, AttrNumber column) {
  return bms_add_member(set, column - FirstLowInvalidHeapAttributeNumber);
}

void check_privileges(Relation table, Relation index, const AttrNumber* columns, int count) {
  Bitmapset* needed = NULL;
  for (int i = 0; i < count; ++i) needed = add_column(needed, columns[i]);

  for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); ++i) {
    const AttrNumber key = index->rd_index->indkey.values[i];
    if (key != InvalidAttrNumber) needed = add_column(needed, key);
  }
  pull_varattnos((Node*)RelationGetIndexExpressions(index), 1, &needed);
  pull_varattnos((Node*)RelationGetIndexPredicate(index), 1, &needed);
  check_selecting(table, needed);

  const Oid distance = distance_function(index);
  const AclResult verdict =
      object_aclcheck(ProcedureRelationId, distance, GetUserId(), ACL_EXECUTE);
  if (verdict != ACLCHECK_OK) aclcheck_error(verdict, OBJECT_FUNCTION, get_func_name(distance));
}

static ParamListInfo make_parameters(Relation part, TidSet rows) {
  Datum* tids = palloc_array(Datum, rows.count);
  for (int64 i = 0; i < rows.count; ++i) tids[i] = ItemPointerGetDatum(&rows.tids[i]);
  const Datum array = PointerGetDatum(construct_array(
      tids, (int)rows.count, TIDOID, sizeof(ItemPointerData), false, TYPALIGN_SHORT));

  ParamListInfo parameters = makeParamList(2);
  parameters->params[0] = (ParamExternData){.value = ObjectIdGetDatum(RelationGetRelid(part)),
                                            .pflags = PARAM_FLAG_CONST,
                                            .ptype = OIDOID};
  parameters->params[1] =
      (ParamExternData){.value = array, .pflags = PARAM_FLAG_CONST, .ptype = TIDARRAYOID};
  return parameters;
}

/* An ordinary query, so that policies work just as they do for the caller's own. */
static QueryDesc* plan_look_up(Relation table, ParamListInfo parameters, DestReceiver* receiver) {
  const char* sql = psprintf(
      "SELECT ctid FROM %s WHERE tableoid OPERATOR(pg_catalog.=) $1"
      " AND ctid OPERATOR(pg_catalog.=) ANY ($2)",
      quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
                                 RelationGetRelationName(table)));
  const Oid types[] = {OIDOID, TIDARRAYOID};
  Query* query = linitial(pg_analyze_and_rewrite_fixedparams(linitial(pg_parse_query(sql)), sql,
                                                             types, lengthof(types), NULL));
  /* The caller never sees these two columns, and may have been granted only others. */
  waive_selecting(query);
  return CreateQueryDesc(pg_plan_query(query, sql, 0, parameters), sql, GetActiveSnapshot(),
                         InvalidSnapshot, receiver, parameters, NULL, 0);
}

typedef struct TidReceiver {
  DestReceiver base;
  TidSet found;
  int64 capacity;
} TidReceiver;

static bool receive_tid(TupleTableSlot* row, DestReceiver* receiver) {
  TidReceiver* self = (TidReceiver*)receiver;
  bool is_null;
  self->found.tids[self->found.count++] = *DatumGetItemPointer(slot_getattr(row, 1, &is_null));
  return self->found.count < self->capacity;
}

static int compare_tids(const void* a, const void* b) {
  return ItemPointerCompare((ItemPointer)a, (ItemPointer)b);
}

TidSet permitted_rows(Relation table, Relation part, TidSet rows) {
  if (rows.count == 0) return rows;
  TidReceiver receiver = {
      *None_Receiver, {palloc_array(ItemPointerData, rows.count), 0}, rows.count};
  receiver.base.receiveSlot = receive_tid;

  QueryDesc* query = plan_look_up(table, make_parameters(part, rows), &receiver.base);
  ExecutorStart(query, 0);
  RUN_WHOLE_QUERY(query);
  ExecutorFinish(query);
  ExecutorEnd(query);
  FreeQueryDesc(query);

  qsort(receiver.found.tids, receiver.found.count, sizeof(ItemPointerData), compare_tids);
  return receiver.found;
}

bool contains_tid(const TidSet* set, ItemPointer tid) {
  return bsearch(tid, set->tids, set->count, sizeof(ItemPointerData), compare_tids) != NULL;
}
