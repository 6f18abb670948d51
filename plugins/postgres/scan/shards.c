#include "plugins/postgres/scan/shards.h"

#include "foreign/foreign.h"
#include "optimizer/cost.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/server_versions.h"

static bool is_postgres_fdw(const ForeignScan* scan) {
  const Oid handler = GetForeignDataWrapper(GetForeignServer(scan->fs_server)->fdwid)->fdwhandler;
  return strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
}

/* postgres_fdw sends fdw_exprs as the parameters of the remote query. */
static char* add_parameter(ForeignScan* scan, Node* value) {
  scan->fdw_exprs = lappend(list_copy(scan->fdw_exprs), copyObject(value));
  return psprintf("$%d::bigint", list_length(scan->fdw_exprs));
}

/* It keeps that query first in fdw_private. */
static void limit_shard(ForeignScan* scan, const Query* query) {
  const char* rows = add_parameter(scan, query->limitCount);
  if (query->limitOffset) { /* which may be NULL, or make the sum overflow */
    rows = psprintf("%s + least(coalesce(%s, 0), " INT64_FORMAT " - %s)", rows,
                    add_parameter(scan, query->limitOffset), PG_INT64_MAX, rows);
  }
  String* select = linitial_node(String, scan->fdw_private);
  select->sval = psprintf("%s LIMIT %s", select->sval, rows);
}

void limit_shards(Plan* plan, const Query* query) {
  if (!plan || plan->qual) return;
  List* children = NIL;
  if (IsA(plan, Result)) children = list_make1(plan->lefttree);
  if (IsA(plan, Append)) children = ((Append*)plan)->appendplans;
  if (IsA(plan, MergeAppend)) children = ((MergeAppend*)plan)->mergeplans;
  foreach_ptr(Plan, child, children) limit_shards(child, query);

  ForeignScan* scan = (ForeignScan*)plan;
  if (IsA(plan, ForeignScan) && is_postgres_fdw(scan)) limit_shard(scan, query);
}

static bool is_limited_shard(const Plan* plan) {
  return IsA(plan, ForeignScan) && !plan->qual && is_postgres_fdw((const ForeignScan*)plan);
}

bool ask_shards_at_once(Plan** plan) {
  if (!*plan || (*plan)->qual || !enable_async_append) return false;
  if (IsA(*plan, Result)) return ask_shards_at_once(&(*plan)->lefttree);
  if (!IsA(*plan, MergeAppend)) return false;
  const MergeAppend* merge = (const MergeAppend*)*plan;
  foreach_ptr(Plan, child, merge->mergeplans) {
    if (!is_limited_shard(child)) return false;
  }

  foreach_ptr(Plan, child, merge->mergeplans) child->async_capable = true;
  Append* append = makeNode(Append);
  append->plan = merge->plan;
  append->plan.type = T_Append;
  append->apprelids = merge->apprelids;
  append->appendplans = merge->mergeplans;
  append->nasyncplans = append->first_partial_plan = list_length(merge->mergeplans);
  append->PARTITION_PRUNING = merge->PARTITION_PRUNING;
  *plan = &append->plan;
  return true;
}
