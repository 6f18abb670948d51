#include "plugins/postgres/scan/ordered_scan.h"

#include <limits.h>

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/restrictinfo.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/tuplesort.h"

#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/settings.h"
#include "plugins/postgres/vector.h"
#include "plugins/postgres/warm/readiness.h"

/* The plan's custom_private, the OIDs that come first in that, and its custom_exprs. */
enum { kOids, kTests };
enum { kNumber, kTable, kIndex };
enum { kDistance, kQuery, kBounds, kOperands, kIndexConditions };

/* The columns of the rows that wait in the sort. */
enum { kSortedDistance, kSortedTid, kSortedColumns };

typedef enum Stage {
  STAGE_START,
  STAGE_INDEX,  /* the rows that the index offers */
  STAGE_TABLE,  /* all others go into the sort, unless they tie for first place */
  STAGE_LISTED, /* the same, where a list has them all */
  STAGE_SORTED,
  STAGE_END
} Stage;

/* What lasts until the scan is restarted. */
typedef struct ScanRun {
  Stage stage;
  NullableDatum query;
  bool has_distances; /* a NULL query has none, nor a zero one under cosine */
  Rounds rounds;
  KeySet* fetched; /* TIDs */
  TableScanDesc table_scan;
  TidList listed; /* the bitmap, once it has been made; or the blanks */
  int64 next_listed;
  Tuplesortstate* sort;
} ScanRun;

typedef struct OrderedScan {
  CustomScanState base;
  Relation index;
  Shape shape;
  IndexFetchTableData* fetcher;
  ExprState* conditions; /* taken from ExecScan, so that they are tested before the sort */
  ExprState* distance;
  ExprState* query;
  List* bounds;
  List* operands;
  bool has_used_bitmap;
  TupleTableSlot* into_sort;
  TupleTableSlot* from_sort;
  Demand* demand;
  MemoryContext run_memory;
  ScanRun run;
  Work work;
  int64 searches;
  int64 table_scans;
  int64 table_rows; /* that passed, and that the index had not given */
} OrderedScan;

static Oid private_of(const Plan* plan, int place) {
  return list_nth_oid(list_nth(((const CustomScan*)plan)->custom_private, kOids), place);
}

static bool passes(OrderedScan* self, TupleTableSlot* row) {
  ExprContext* context = self->base.ss.ps.ps_ExprContext;
  ResetExprContext(context);
  context->ecxt_scantuple = row;
  if (ExecQual(self->conditions, context)) return true;
  InstrCountFiltered1(self, 1);
  return false;
}

static const Demand kAnyOrder = {.wanted = 1};

static const Demand* demand_on(const OrderedScan* self) {
  if (self->demand) return self->demand;
  return settings.order == ORDER_RELAXED ? &kAnyOrder : NULL;
}

/* Few scans ever sort. */
static void create_sort_slots(OrderedScan* self) {
  EState* state = self->base.ss.ps.state;
  MemoryContext outer = MemoryContextSwitchTo(state->es_query_cxt);
  TupleDesc sorted = CreateTemplateTupleDesc(kSortedColumns);
  TupleDescInitEntry(sorted, kSortedTid + 1, "tid", INT8OID, -1, 0);
  TupleDescInitEntry(sorted, kSortedDistance + 1, "distance", FLOAT8OID, -1, 0);
  self->into_sort = ExecInitExtraTupleSlot(state, sorted, &TTSOpsVirtual);
  self->from_sort = ExecInitExtraTupleSlot(state, sorted, &TTSOpsMinimalTuple);
  MemoryContextSwitchTo(outer);
}

static void begin_sort(OrderedScan* self) {
  if (!self->into_sort) create_sort_slots(self);
  AttrNumber column = kSortedDistance + 1;
  Oid less = Float8LessOperator;
  Oid collation = InvalidOid;
  bool nulls_first = false;
  self->run.sort = tuplesort_begin_heap(self->into_sort->tts_tupleDescriptor, 1, &column, &less,
                                        &collation, &nulls_first, work_mem, NULL, TUPLESORT_NONE);
}

static Stage begin_table_stage(OrderedScan* self) {
  const ScanState* scan = &self->base.ss;
  begin_sort(self);
  if (self->run.listed.tids) return STAGE_LISTED;
  self->run.table_scan = table_beginscan_strat(scan->ss_currentRelation,
                                               scan->ps.state->es_snapshot, 0, NULL, true, false);
  ++self->table_scans;
  return STAGE_TABLE;
}

static Stage use_bitmap(OrderedScan* self) {
  ScanRun* run = &self->run;
  PlanState* bitmap = linitial(self->base.custom_ps);
  TidList rows;
  if (list_bitmap(bitmap, self->has_used_bitmap, &rows) && is_bitmap_narrow(&run->rounds, &rows))
    run->listed = rows;
  self->has_used_bitmap = true;
  return take_bitmap(&run->rounds, run->listed.tids ? &rows : NULL) ? STAGE_INDEX
                                                                    : begin_table_stage(self);
}

/* For an offer that is no row. */
static Stage follow_offer(OrderedScan* self, Offer offer) {
  ScanRun* run = &self->run;
  if (offer == OFFER_END) return STAGE_END;
  if (offer == OFFER_BITMAP) return use_bitmap(self);
  if (offer == OFFER_BLANKS) run->listed = list_blanks(self->index, run->rounds.question.filter);
  return begin_table_stage(self);
}

/* `components` is NULL if the query has no distances. Every row of the index then ties, and the
 * table's first rows will do. But those of a partial index or a filter may lie anywhere, so it is
 * searched for a stand-in. */
static Stage choose_first_stage(OrderedScan* self, const char* components, Reach reach) {
  const ScanState* scan = &self->base.ss;
  const Demand* demand = demand_on(self);
  if (reach.is_empty || (!components && reach.excludes_nan)) return STAGE_END;
  if (components && is_tiny(&self->shape, components)) return begin_table_stage(self);
  List* tests = list_nth(((CustomScan*)scan->ps.plan)->custom_private, kTests);
  const Filter* filter =
      evaluate_index_clauses(self->index, tests, self->operands, scan->ps.ps_ExprContext);
  if (!components) {
    if (!filter && !RelationGetIndexPredicate(self->index)) return begin_table_stage(self);
    enum { kStandInByte = 0x3C }; /* makes a modest number of either type */
    const size_t bytes = vector_bytes(&self->shape);
    components = memset(palloc(bytes), kStandInByte, bytes);
    reach.radius = get_float8_infinity();
    if (!demand) demand = &kAnyOrder;
  }
  self->run.rounds = begin_rounds(self->index, scan->ss_currentRelation,
                                  (Question){components, filter}, demand, reach);
  if (scan->ps.instrument) self->run.rounds.search.work = &self->work;
  if (self->base.custom_ps) {
    self->run.rounds.bitmap_rows = ((PlanState*)linitial(self->base.custom_ps))->plan->plan_rows;
  }
  PredicateLockRelation(self->index, scan->ps.state->es_snapshot);
  pgstat_count_index_scan(self->index);
  return STAGE_INDEX;
}

static void begin_run(OrderedScan* self) {
  ScanRun* run = &self->run;
  ExprContext* context = self->base.ss.ps.ps_ExprContext;
  run->query.value = ExecEvalExprSwitchContext(self->query, context, &run->query.isnull);

  MemoryContext outer = MemoryContextSwitchTo(self->run_memory);
  const char* components = NULL;
  if (!run->query.isnull) {
    run->query.value = PointerGetDatum(PG_DETOAST_DATUM_COPY(run->query.value));
    components = components_of(&self->shape, run->query.value);
  }
  run->has_distances = components != NULL;
  run->fetched = create_key_set();
  run->stage =
      choose_first_stage(self, components, evaluate_bounds(self->bounds, run->query, context));
  MemoryContextSwitchTo(outer);
}

static bool fetch_row(OrderedScan* self, ItemPointerData tid, TupleTableSlot* row) {
  bool call_again = false;
  return table_index_fetch_tuple(self->fetcher, &tid, self->base.ss.ps.state->es_snapshot, row,
                                 &call_again, NULL);
}

/* Gives false at their end. */
static bool fetch_other_row(OrderedScan* self, TupleTableSlot* row) {
  ScanRun* run = &self->run;
  if (run->stage == STAGE_TABLE) {
    return table_scan_getnextslot(run->table_scan, ForwardScanDirection, row);
  }
  while (run->next_listed < run->listed.count) {
    CHECK_FOR_INTERRUPTS();
    ItemPointerData tid;
    itemptr_decode(&tid, run->listed.tids[run->next_listed++]);
    if (fetch_row(self, tid, row)) return true;
  }
  return false;
}

/* Each of these three takes one step, and says whether that has put a wanted row in `row`. */

static bool step_through_index(OrderedScan* self, TupleTableSlot* row) {
  ScanRun* run = &self->run;
  ItemPointerData tid;
  const int rounds_before = run->rounds.count;
  MemoryContext outer = MemoryContextSwitchTo(self->run_memory);
  const Offer offer = next_offer(&run->rounds, &tid);
  if (offer != OFFER_ROW) run->stage = follow_offer(self, offer);
  MemoryContextSwitchTo(outer);
  self->searches += run->rounds.count - rounds_before;
  if (offer != OFFER_ROW) return false;
  pgstat_count_index_tuples(self->index, 1);
  if (!fetch_row(self, tid, row)) return false;
  pgstat_count_heap_fetch(self->index);
  add_key(run->fetched, itemptr_encode(&row->tts_tid));
  if (!passes(self, row)) return false;
  ++run->rounds.passed;
  return true;
}

static bool step_through_table(OrderedScan* self, TupleTableSlot* row) {
  ScanRun* run = &self->run;
  if (!fetch_other_row(self, row)) {
    tuplesort_performsort(run->sort);
    run->stage = STAGE_SORTED;
    return false;
  }
  const int64 tid = itemptr_encode(&row->tts_tid);
  if (key_set_lookup(run->fetched, tid) || !passes(self, row)) return false;
  ++self->table_rows;
  if (run->query.isnull) return true;

  TupleTableSlot* entry = ExecClearTuple(self->into_sort);
  bool* is_null = &entry->tts_isnull[kSortedDistance];
  entry->tts_values[kSortedDistance] =
      ExecEvalExprSwitchContext(self->distance, self->base.ss.ps.ps_ExprContext, is_null);
  if (!run->has_distances && !*is_null) return true; /* NaN, which only NULL follows */

  entry->tts_values[kSortedTid] = Int64GetDatum(tid);
  entry->tts_isnull[kSortedTid] = false;
  tuplesort_puttupleslot(run->sort, ExecStoreVirtualTuple(entry));
  return false;
}

static bool step_through_sort(OrderedScan* self, TupleTableSlot* row) {
  const ScanState* scan = &self->base.ss;
  if (!tuplesort_gettupleslot(self->run.sort, true, false, self->from_sort, NULL)) {
    self->run.stage = STAGE_END;
    return false;
  }
  bool is_null;
  ItemPointerData tid;
  itemptr_decode(&tid, DatumGetInt64(slot_getattr(self->from_sort, kSortedTid + 1, &is_null)));
  return table_tuple_fetch_row_version(scan->ss_currentRelation, &tid, scan->ps.state->es_snapshot,
                                       row);
}

/* Before each step. */
static bool gives_up(OrderedScan* self) {
  Demand* demand = self->demand;
  if (!demand || !demand->has_fallback) return false;
  if (self->run.stage == STAGE_TABLE && self->run.has_distances) demand->allowance = -1;
  if (self->run.stage == STAGE_INDEX) --demand->allowance;
  return demand->allowance < 0;
}

static TupleTableSlot* next_row(ScanState* node) {
  OrderedScan* self = (OrderedScan*)node;
  TupleTableSlot* row = node->ss_ScanTupleSlot;
  for (bool has_row = false; !has_row;) {
    CHECK_FOR_INTERRUPTS();
    if (gives_up(self)) return ExecClearTuple(row);
    switch (self->run.stage) {
      case STAGE_START:
        begin_run(self);
        break;
      case STAGE_INDEX:
        has_row = step_through_index(self, row);
        break;
      case STAGE_TABLE:
      case STAGE_LISTED:
        has_row = step_through_table(self, row);
        break;
      case STAGE_SORTED:
        has_row = step_through_sort(self, row);
        break;
      case STAGE_END:
        return ExecClearTuple(row);
    }
  }
  return row;
}

/* For the new version of a row that another transaction has updated. */
static bool recheck_row(ScanState* node, TupleTableSlot* row) {
  return passes((OrderedScan*)node, row);
}

static TupleTableSlot* execute_scan(CustomScanState* node) {
  return ExecScan(&node->ss, next_row, recheck_row);
}

static void begin_scan(CustomScanState* node, EState* state, int flags) {
  OrderedScan* self = (OrderedScan*)node;
  PlanState* parent = &node->ss.ps;
  List* expressions = ((CustomScan*)parent->plan)->custom_exprs;
  settle_scan_slot(node);
  self->conditions = parent->qual;
  parent->qual = NULL;
  self->distance = ExecInitExpr(list_nth(expressions, kDistance), parent);
  self->query = ExecInitExpr(list_nth(expressions, kQuery), parent);
  self->bounds = ExecInitExprList(list_nth(expressions, kBounds), parent);
  self->operands = ExecInitExprList(list_nth(expressions, kOperands), parent);
  foreach_ptr(Plan, bitmap, ((CustomScan*)parent->plan)->custom_plans) {
    node->custom_ps = list_make1(ExecInitNode(bitmap, state, flags));
  }
  if (flags & EXEC_FLAG_EXPLAIN_ONLY) return;

  /* Only such a snapshot cannot see a row that took a TID which VACUUM freed during the scan. */
  if (!IsMVCCSnapshot(state->es_snapshot)) elog(ERROR, "a gpuann index needs an MVCC snapshot");
  self->index = index_open(private_of(parent->plan, kIndex), AccessShareLock);
  withdraw_wish(RelationGetRelid(self->index));
  self->shape = read_meta(self->index).shape;
  self->fetcher = table_index_fetch_begin(node->ss.ss_currentRelation);
  self->run_memory =
      AllocSetContextCreate(CurrentMemoryContext, "gpuann scan", ALLOCSET_DEFAULT_SIZES);
}

static void end_run(OrderedScan* self) {
  if (self->from_sort) ExecClearTuple(self->from_sort);
  if (self->run.table_scan) table_endscan(self->run.table_scan);
  if (self->run.sort) tuplesort_end(self->run.sort);
  MemoryContextReset(self->run_memory);
  self->run = (ScanRun){.stage = STAGE_START};
}

static void restart_scan(CustomScanState* node) {
  ExecScanReScan(&node->ss);
  if (node->custom_ps && node->ss.ps.chgParam) {
    UpdateChangedParamSet(linitial(node->custom_ps), node->ss.ps.chgParam);
  }
  end_run((OrderedScan*)node);
}

static void end_scan(CustomScanState* node) {
  OrderedScan* self = (OrderedScan*)node;
  if (node->custom_ps) ExecEndNode(linitial(node->custom_ps));
  if (!self->index) return;
  end_run(self);
  table_index_fetch_end(self->fetcher);
  index_close(self->index, NoLock);
}

/* Text leaves out what did not happen. */
static void explain_work(const Work* work, ExplainState* output) {
  const bool shows_all = output->format != EXPLAIN_FORMAT_TEXT;
  if (shows_all || work->device[0]) {
    ExplainPropertyText("Device", work->device, output);
    ExplainPropertyText("Re-ranked From", work->holds_codes ? "pages" : "memory", output);
    ExplainPropertyInteger("Probes", NULL, work->probes, output);
    ExplainPropertyInteger("Rows Scanned", NULL, work->rows_scanned, output);
    ExplainPropertyInteger("Rows Re-ranked", NULL, work->rows_reranked, output);
  }
  if (shows_all || work->loads > 0) {
    ExplainPropertyInteger("Index Loads", NULL, work->loads, output);
  }
  if (output->timing && (shows_all || !INSTR_TIME_IS_ZERO(work->sync_time))) {
    ExplainPropertyFloat("Load Time", "ms", INSTR_TIME_GET_MILLISEC(work->sync_time), 3, output);
  }
  if (shows_all || work->page_searches > 0) {
    ExplainPropertyInteger("Searches Of Pages", NULL, work->page_searches, output);
  }
  if (shows_all || work->fallback[0]) ExplainPropertyText("Fallback", work->fallback, output);
}

static void explain_scan(CustomScanState* node, List* ancestors, ExplainState* output) {
  const OrderedScan* self = (const OrderedScan*)node;
  Plan* plan = node->ss.ps.plan;
  Node* distance = list_nth(((CustomScan*)plan)->custom_exprs, kDistance);
  List* names = set_deparse_context_plan(output->deparse_cxt, plan, ancestors);
  ExplainPropertyText("Index Name", get_rel_name(private_of(plan, kIndex)), output);
  List* conditions = list_nth(((CustomScan*)plan)->custom_exprs, kIndexConditions);
  if (conditions) {
    Node* all = (Node*)make_ands_explicit(conditions);
    ExplainPropertyText("Index Cond", deparse_expression(all, names, output->verbose, false),
                        output);
  }
  ExplainPropertyText("Order By", deparse_expression(distance, names, output->verbose, false),
                      output);
  ExplainPropertyText("Search", demand_on(self) ? "approximate" : "exact", output);
  if (!output->analyze) return;
  ExplainPropertyInteger("Index Searches", NULL, self->searches, output);
  explain_work(&self->work, output);
  ExplainPropertyInteger("Table Scans", NULL, self->table_scans, output);
  ExplainPropertyInteger("Rows From Table", NULL, self->table_rows, output);
}

static const CustomExecMethods kStateMethods = {.CustomName = "GpuannScan",
                                                .BeginCustomScan = begin_scan,
                                                .ExecCustomScan = execute_scan,
                                                .EndCustomScan = end_scan,
                                                .ReScanCustomScan = restart_scan,
                                                .ExplainCustomScan = explain_scan};

static Node* create_state(CustomScan* plan) {
  OrderedScan* self = (OrderedScan*)newNode(sizeof(OrderedScan), T_CustomScanState);
  Relation table = table_open(private_of(&plan->scan.plan, kTable), AccessShareLock);
  self->base.methods = &kStateMethods;
  choose_scan_slot(&self->base, table_slot_callbacks(table));
  table_close(table, NoLock);
  return (Node*)self;
}

static const CustomScanMethods kPlanMethods = {"GpuannScan", create_state};

void register_ordered_scan(void) { RegisterCustomScanMethods(&kPlanMethods); }

/* The path's custom_private has the plan's, and then its custom_exprs. */
static Plan* create_plan_of_path(PlannerInfo* root, RelOptInfo* table, CustomPath* path,
                                 List* targets, List* conditions, List* children) {
  CustomScan* plan = makeNode(CustomScan);
  plan->scan.plan.targetlist = targets;
  plan->scan.plan.qual = extract_actual_clauses(conditions, false);
  plan->scan.scanrelid = table->relid;
  plan->flags = path->flags;
  if (children) plan->custom_plans = list_make1(bitmap_of_plan(linitial(children)));
  plan->custom_private = linitial(path->custom_private);
  plan->custom_exprs = lsecond(path->custom_private);
  plan->methods = &kPlanMethods;
  return &plan->scan.plan;
}

static const CustomPathMethods kPathMethods = {.CustomName = "GpuannScan",
                                               .PlanCustomPath = create_plan_of_path};

Path* create_ordered_scan_path(const IndexPath* model, Expr* distance, const IndexClauses* clauses,
                               Path* bitmap) {
  static int last_number;
  last_number = last_number % INT_MAX + 1;
  IndexOptInfo* index = model->indexinfo;
  List* expressions =
      list_make5(distance, query_of_distance(index, distance), find_bounds(index),
                 clauses->operands, extract_actual_clauses(clauses->conditions, false));
  List* oids =
      list_make3_oid(last_number, IndexGetRelation(index->indexoid, false), index->indexoid);

  CustomPath* path = makeNode(CustomPath);
  path->path = model->path;
  path->path.type = T_CustomPath;
  path->path.pathtype = T_CustomScan;
  path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
  path->custom_private = list_make2(list_make2(oids, clauses->tests), expressions);
  /* Workers that each searched could find different rows, and could not give EXPLAIN their counts.
   */
  path->path.parallel_safe = false;
  if (bitmap) path->custom_paths = list_make1(bitmap);
  path->methods = &kPathMethods;
  return &path->path;
}

int number_of_scan(const Path* path) {
  const CustomPath* custom = (const CustomPath*)path;
  if (!IsA(path, CustomPath) || custom->methods != &kPathMethods) return 0;
  return (int)list_nth_oid(list_nth(linitial(custom->custom_private), kOids), kNumber);
}

typedef struct Placement {
  List* numbers;
  Demand* demand;
} Placement;

static bool place_in_tree(PlanState* node, Placement* placement) {
  if (IsA(node, CustomScanState) && ((CustomScanState*)node)->methods == &kStateMethods &&
      list_member_int(placement->numbers, (int)private_of(node->plan, kNumber))) {
    ((OrderedScan*)node)->demand = placement->demand;
  }
  return planstate_tree_walker(node, place_in_tree, placement);
}

void place_demand(PlanState* node, List* numbers, Demand* demand) {
  place_in_tree(node, &(Placement){numbers, demand});
}
