#include "plugins/postgres/scan/top_k.h"

#include <math.h>

#include "commands/explain.h"
#include "common/int.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/tuplesort.h"

#include "plugins/postgres/scan/ordered_scan.h"
#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/shards/direct_scan.h"
#include "plugins/postgres/shards/plans.h"

/* The plan's custom_private. In custom_exprs, a LIMIT that is also an output column would be
 * rewritten as a reference to that column. */
enum { kScans, kSortClauses, kLimit, kOffset, kRole, kAllowance };

/* Until a row has passed, the scans get only a part of their allowance. */
enum { kFewestTried = 64, kFruitlessDiscount = 16 };

typedef enum Role {
  ROLE_SORTING,
  ROLE_OVER_SHARDS,  /* its input is in no order, so it takes all of that */
  ROLE_BESIDE_SHARDS /* it only limits one of the other partitions in that input */
} Role;

typedef struct SortKeys {
  int count;
  AttrNumber* columns;
  Oid* operators;
  Oid* collations;
  bool* nulls_first;
} SortKeys;

typedef struct TopK {
  CustomScanState base;
  ExprState* limit;
  ExprState* offset; /* or NULL */
  SortKeys keys;
  Demand demand;
  Tuplesortstate* sort; /* NULL until the rows are gathered */
  int64 passed;         /* on, if it only limits */
  Role role;
  bool asks_directly;
  bool has_used_input;
  int allowance; /* see Demand */
  int64 fallbacks;
} TopK;

static int64 evaluate_count(ExprState* count, ExprContext* context, int64 if_null) {
  bool is_null = true;
  const Datum value = count ? ExecEvalExprSwitchContext(count, context, &is_null) : 0;
  return is_null ? if_null : DatumGetInt64(value);
}

/* The Limit above has refused negative numbers. */
static int64 count_wanted(const TopK* self) {
  ExprContext* context = self->base.ss.ps.ps_ExprContext;
  const int64 limit = evaluate_count(self->limit, context, PG_INT64_MAX);
  int64 sum;
  const bool overflows = pg_add_s64_overflow(limit, evaluate_count(self->offset, context, 0), &sum);
  return overflows ? PG_INT64_MAX : sum;
}

/* Gives how many of its rows to take. */
static int64 start_input(TopK* self) {
  PlanState* input = linitial(self->base.custom_ps);
  self->demand = (Demand){
      .wanted = count_wanted(self),
      .has_second_key = self->keys.count > 1,
      .has_fallback = list_length(self->base.custom_ps) > 1,
      .allowance = Min(self->allowance, kFewestTried + self->allowance / kFruitlessDiscount)};
  if (self->has_used_input) ExecReScan(input);
  self->has_used_input = true;
  const int64 most = self->role == ROLE_OVER_SHARDS ? PG_INT64_MAX : self->demand.wanted;
  ExecSetTupleBound(most < PG_INT64_MAX ? most : -1, input);
  return most;
}

static void sort_rows(TopK* self, PlanState* input, int64 most) {
  const SortKeys* keys = &self->keys;
  self->sort =
      tuplesort_begin_heap(ExecGetResultType(input), keys->count, keys->columns, keys->operators,
                           keys->collations, keys->nulls_first, work_mem, NULL, TUPLESORT_NONE);
  for (int64 held = 0; held < most; ++held) {
    TupleTableSlot* row = ExecProcNode(input);
    if (TupIsNull(row)) break;
    tuplesort_puttupleslot(self->sort, row);
    if (held == 0 && self->demand.allowance >= 0) self->demand.allowance = self->allowance;
  }
  tuplesort_performsort(self->sort);
}

static void gather_rows(TopK* self) {
  const int64 most = start_input(self);
  sort_rows(self, linitial(self->base.custom_ps), most);
  if (self->demand.allowance >= 0) return;

  PlanState* fallback = lsecond(self->base.custom_ps);
  tuplesort_end(self->sort);
  self->sort = NULL;
  if (self->fallbacks++ > 0) ExecReScan(fallback);
  ExecSetTupleBound(most < PG_INT64_MAX ? most : -1, fallback);
  sort_rows(self, fallback, most);
}

static bool next_sorted_row(TopK* self, TupleTableSlot* row) {
  if (!self->sort) gather_rows(self);
  return tuplesort_gettupleslot(self->sort, true, false, row, NULL);
}

static bool next_limited_row(TopK* self, TupleTableSlot* row) {
  if (self->passed == 0) start_input(self);
  if (self->passed++ >= self->demand.wanted) return false;
  TupleTableSlot* next = ExecProcNode(linitial(self->base.custom_ps));
  return !TupIsNull(next) && ExecCopySlot(row, next);
}

static TupleTableSlot* execute_top_k(CustomScanState* node) {
  TopK* self = (TopK*)node;
  TupleTableSlot* row = node->ss.ss_ScanTupleSlot;
  if (!(self->role == ROLE_BESIDE_SHARDS ? next_limited_row : next_sorted_row)(self, row))
    return NULL;
  if (!node->ss.ps.ps_ProjInfo) return row;
  ResetExprContext(node->ss.ps.ps_ExprContext);
  node->ss.ps.ps_ExprContext->ecxt_scantuple = row;
  return ExecProject(node->ss.ps.ps_ProjInfo);
}

static SortKeys read_sort_keys(List* clauses, List* columns) {
  const int count = list_length(clauses);
  const SortKeys keys = {count, palloc_array(AttrNumber, count), palloc_array(Oid, count),
                         palloc_array(Oid, count), palloc_array(bool, count)};
  for (int i = 0; i < count; ++i) {
    SortGroupClause* clause = list_nth(clauses, i);
    const TargetEntry* column = get_sortgroupclause_tle(clause, columns);
    keys.columns[i] = column->resno;
    keys.operators[i] = clause->sortop;
    keys.collations[i] = exprCollation((Node*)column->expr);
    keys.nulls_first[i] = clause->nulls_first;
  }
  return keys;
}

static bool has_inner_parameter(Node* node, void* unused) {
  if (node && IsA(node, Param)) return ((const Param*)node)->paramkind != PARAM_EXTERN;
  return expression_tree_walker(node, has_inner_parameter, unused);
}

/* A connection of our own gets a shard's rows all together, in memory. */
static bool wants_few_rows(const TopK* self, List* details) {
  return !has_inner_parameter(list_nth(details, kLimit), NULL) &&
         !has_inner_parameter(list_nth(details, kOffset), NULL) && count_wanted(self) <= kMostK;
}

/* postgres_fdw begins its transactions as its scans are begun, unless they are only explained. */
static PlanState* begin_input(TopK* self, EState* state, int flags) {
  const CustomScan* plan = (const CustomScan*)self->base.ss.ps.plan;
  Plan* input = linitial(plan->custom_plans);
  if (self->role == ROLE_BESIDE_SHARDS) {
    flags = (flags & ~EXEC_FLAG_EXPLAIN_ONLY) | (state->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY);
  }
  List* shards = self->role == ROLE_OVER_SHARDS ? list_shards(input) : NIL;
  self->asks_directly = shards && !(flags & EXEC_FLAG_EXPLAIN_ONLY) &&
                        wants_few_rows(self, plan->custom_private) &&
                        can_scan_directly(shards, state);
  if (!self->asks_directly) return ExecInitNode(input, state, flags);
  PlanState* begun = ExecInitNode(input, state, flags | EXEC_FLAG_EXPLAIN_ONLY);
  take_over_scans(begun, shards);
  return begun;
}

static void begin_top_k(CustomScanState* node, EState* state, int flags) {
  TopK* self = (TopK*)node;
  const CustomScan* plan = (const CustomScan*)node->ss.ps.plan;
  List* details = plan->custom_private;
  settle_scan_slot(node);
  self->limit = ExecInitExpr(list_nth(details, kLimit), &node->ss.ps);
  self->offset = ExecInitExpr(list_nth(details, kOffset), &node->ss.ps);
  self->role = intVal(list_nth(details, kRole));
  self->keys = read_sort_keys(list_nth(details, kSortClauses), plan->custom_scan_tlist);

  PlanState* input = begin_input(self, state, flags);
  if (state->es_epq_active) prepare_for_rechecks(input);
  node->custom_ps = list_make1(input);
  if (list_length(plan->custom_plans) > 1) {
    self->allowance = intVal(list_nth(details, kAllowance));
    node->custom_ps =
        lappend(node->custom_ps, ExecInitNode(lsecond(plan->custom_plans), state, flags));
  }
  place_demand(input, list_nth(details, kScans), &self->demand);
}

static void drop_rows(TopK* self) {
  ExecClearTuple(self->base.ss.ss_ScanTupleSlot);
  if (self->sort) tuplesort_end(self->sort);
  self->sort = NULL;
  self->passed = 0;
}

static void restart_top_k(CustomScanState* node) {
  drop_rows((TopK*)node);
  if (!node->ss.ps.chgParam) return;
  foreach_ptr(PlanState, child, node->custom_ps) UpdateChangedParamSet(child, node->ss.ps.chgParam);
}

static void end_top_k(CustomScanState* node) {
  drop_rows((TopK*)node);
  foreach_ptr(PlanState, child, node->custom_ps) ExecEndNode(child);
}

static void explain_top_k(CustomScanState* node, List* ancestors, ExplainState* output) {
  const TopK* self = (const TopK*)node;
  if (output->analyze && list_length(node->custom_ps) > 1)
    ExplainPropertyInteger("Plan Switches", NULL, self->fallbacks, output);
  if (!output->analyze || self->role != ROLE_OVER_SHARDS) return;
  ExplainPropertyText("Shard Connections", self->asks_directly ? "gpuann" : "postgres_fdw", output);
}

static const CustomExecMethods kStateMethods = {.CustomName = "GpuannTopK",
                                                .BeginCustomScan = begin_top_k,
                                                .ExecCustomScan = execute_top_k,
                                                .EndCustomScan = end_top_k,
                                                .ReScanCustomScan = restart_top_k,
                                                .ExplainCustomScan = explain_top_k};

static Node* create_state(CustomScan* plan) {
  TopK* self = (TopK*)newNode(sizeof(TopK), T_CustomScanState);
  self->base.methods = &kStateMethods;
  choose_scan_slot(&self->base, &TTSOpsMinimalTuple);
  return (Node*)self;
}

static const CustomScanMethods kPlanMethods = {"GpuannTopK", create_state};

void register_top_k(void) { RegisterCustomScanMethods(&kPlanMethods); }

static Plan* create_plan(const Query* query, Plan* input, List* targets, List* scans, Role role) {
  CustomScan* plan = makeNode(CustomScan);
  plan->scan.plan.targetlist = targets;
  plan->custom_scan_tlist = copyObject(targets);
  plan->custom_plans = list_make1(input);
  plan->custom_private =
      list_make5(scans, role == ROLE_BESIDE_SHARDS ? NIL : copyObject(query->sortClause),
                 copyObject(query->limitCount), copyObject(query->limitOffset), makeInteger(role));
  plan->methods = &kPlanMethods;
  return &plan->scan.plan;
}

static Plan* limit_partition(const Query* query, Plan* partition) {
  Plan* plan =
      create_plan(query, partition, copyObject(partition->targetlist), NIL, ROLE_BESIDE_SHARDS);
  plan->startup_cost = partition->startup_cost;
  plan->total_cost = partition->total_cost;
  plan->plan_rows = partition->plan_rows;
  plan->plan_width = partition->plan_width;
  return plan;
}

/* To find, fetch and join a row costs about as much as a page at random. */
static void add_fallback(CustomScan* plan, Plan* fallback) {
  const double rows = fallback->total_cost / Max(random_page_cost, cpu_tuple_cost);
  plan->custom_plans = lappend(plan->custom_plans, fallback);
  plan->custom_private = lappend(plan->custom_private, makeInteger((int)fmin(rows, PG_INT32_MAX)));
}

static Plan* create_plan_of_path(PlannerInfo* root, RelOptInfo* rel, CustomPath* path,
                                 List* targets, List* conditions, List* children) {
  Plan* input = linitial(children);
  limit_shards(input, root);
  const Append* append = ask_shards_at_once(&input);
  ListCell* partition;
  foreach (partition, append ? append->appendplans : NIL) {
    if (is_shard(lfirst(partition))) continue;
    lfirst(partition) = limit_partition(root->parse, lfirst(partition));
  }
  Plan* plan = create_plan(root->parse, input, targets, path->custom_private,
                           append ? ROLE_OVER_SHARDS : ROLE_SORTING);
  if (list_length(children) > 1) add_fallback((CustomScan*)plan, lsecond(children));
  return plan;
}

Path* create_top_k_path(RelOptInfo* final_rel, Path* input, List* scans, Path* fallback) {
  static const CustomPathMethods kPathMethods = {.CustomName = "GpuannTopK",
                                                 .PlanCustomPath = create_plan_of_path};
  CustomPath* path = makeNode(CustomPath);
  path->path = *input;
  path->path.type = T_CustomPath;
  path->path.pathtype = T_CustomScan;
  path->path.parent = final_rel;
  path->path.parallel_aware = false;
  path->custom_paths = list_make1(input);
  if (fallback) path->custom_paths = lappend(path->custom_paths, fallback);
  path->custom_private = scans;
  path->methods = &kPathMethods;
  return &path->path;
}
