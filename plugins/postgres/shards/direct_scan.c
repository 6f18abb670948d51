#include "plugins/postgres/shards/direct_scan.h"

#include "executor/execAsync.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/shards/plans.h"
#include "plugins/postgres/shards/query.h"

typedef struct DirectScan {
  FdwRoutine routine;
  Route route;
  List* parameters;
  AttInMetadata* input;
  MemoryContext run_memory;
  ShardQuery* query; /* NULL until it is sent */
  int next_row;
} DirectScan;

static bool find_route_of(const ForeignScan* plan, EState* state, Route* route) {
  const Oid user = USER_OF_FOREIGN_SCAN(plan, state);
  return find_route(plan->fs_server, OidIsValid(user) ? user : GetUserId(), route);
}

/* Any other scan of a shard would have another snapshot of it. */
bool can_scan_directly(List* shards, EState* state) {
  if (count_foreign_tables(state) != list_length(shards) || !may_bypass_transaction()) return false;
  foreach_node(ForeignScan, shard, shards) {
    Route route;
    if (shard->scan.scanrelid != 0 || !find_route_of(shard, state, &route)) return false;
  }
  return true;
}

static void send_query(ForeignScanState* node) {
  DirectScan* self = node->fdw_state;
  const ForeignScan* plan = (const ForeignScan*)node->ss.ps.plan;
  MemoryContext outer = MemoryContextSwitchTo(self->run_memory);
  self->query = create_shard_query(&self->route, strVal(linitial(plan->fdw_private)),
                                   list_length(self->parameters));
  foreach_ptr(ExprState, parameter, self->parameters) {
    NullableDatum value;
    value.value = ExecEvalExprSwitchContext(parameter, node->ss.ps.ps_ExprContext, &value.isnull);
    add_typed_parameter(self->query, exprType((Node*)parameter->expr), value);
  }
  self->query->will_recur = self->parameters != NIL;
  send_shard_query(self->query);
  MemoryContextSwitchTo(outer);
}

static TupleTableSlot* next_row(ForeignScanState* node) {
  DirectScan* self = node->fdw_state;
  TupleTableSlot* row = ExecClearTuple(node->ss.ss_ScanTupleSlot);
  if (!self->query) send_query(node);
  if (self->next_row == await_shard_rows(self->query, self->input->tupdesc->natts)) return row;
  read_shard_row(self->query, self->next_row++, self->input, row->tts_values, row->tts_isnull);
  return ExecStoreVirtualTuple(row);
}

static void forget_query(ForeignScanState* node) {
  DirectScan* self = node->fdw_state;
  MemoryContextReset(self->run_memory);
  self->query = NULL;
  self->next_row = 0;
}

static void give_row(AsyncRequest* request) {
  ExecAsyncRequestDone(request, request->requestee->ExecProcNodeReal(request->requestee));
}

/* An Append makes its first request of every shard before it waits for any. */
static void request_row(AsyncRequest* request) {
  ForeignScanState* node = (ForeignScanState*)request->requestee;
  if (((const DirectScan*)node->fdw_state)->query) {
    give_row(request);
  } else {
    send_query(node);
    ExecAsyncRequestPending(request);
  }
}

/* No row can be returned until every shard has answered, so it just waits for this one. */
static void await_first_row(AsyncRequest* request) {
  request->callback_pending = false;
  give_row(request);
  ExecAsyncResponse(request);
  if (request->requestee->instrument) {
    InstrUpdateTupleCount(request->requestee->instrument, TupIsNull(request->result) ? 0 : 1);
  }
}

static void take_over(ForeignScanState* node) {
  PlanState* scan = &node->ss.ps;
  const ForeignScan* plan = (const ForeignScan*)scan->plan;
  DirectScan* self = palloc0_object(DirectScan);
  self->routine = *node->fdwroutine;
  self->routine.IterateForeignScan = next_row;
  self->routine.ReScanForeignScan = self->routine.EndForeignScan = forget_query;
  self->routine.ForeignAsyncRequest = request_row;
  self->routine.ForeignAsyncConfigureWait = await_first_row;
  find_route_of(plan, scan->state, &self->route);
  self->parameters = ExecInitExprList(plan->fdw_exprs, scan);
  self->input = TupleDescGetAttInMetadata(node->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
  self->run_memory =
      AllocSetContextCreate(CurrentMemoryContext, "gpuann shard", ALLOCSET_DEFAULT_SIZES);
  node->fdwroutine = &self->routine;
  node->fdw_state = self;
}

static bool take_over_tree(PlanState* node, List* shards) {
  if (list_member_ptr(shards, node->plan)) take_over((ForeignScanState*)node);
  return planstate_tree_walker(node, take_over_tree, shards);
}

void take_over_scans(PlanState* node, List* shards) {
  take_over_tree(node, shards);
  note_bypass(node->state);
}

static bool recheck_by_scanning(ForeignScanState* node, TupleTableSlot* row) {
  MemoryContext outer = MemoryContextSwitchTo(node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
  node->fdwroutine->IterateForeignScan(node);
  MemoryContextSwitchTo(outer);
  return !TupIsNull(row);
}

static bool prepare_tree_for_rechecks(PlanState* node, void* unused) {
  if (is_shard(node->plan) && ((const Scan*)node->plan)->scanrelid == 0 && !outerPlanState(node)) {
    ForeignScanState* scan = (ForeignScanState*)node;
    scan->fdwroutine = memcpy(palloc_object(FdwRoutine), scan->fdwroutine, sizeof(FdwRoutine));
    scan->fdwroutine->RecheckForeignScan = recheck_by_scanning;
  }
  return planstate_tree_walker(node, prepare_tree_for_rechecks, unused);
}

void prepare_for_rechecks(PlanState* node) { prepare_tree_for_rechecks(node, NULL); }
