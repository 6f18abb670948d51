#include "plugins/postgres/shards/plans.h"

#include "optimizer/cost.h"

#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/shards/remote_sql.h"
#include "plugins/postgres/shards/routes.h"

static List* children_of(Plan* plan) {
  if (IsA(plan, Append)) return ((Append*)plan)->appendplans;
  if (IsA(plan, MergeAppend)) return ((MergeAppend*)plan)->mergeplans;
  return IsA(plan, Result) && plan->lefttree ? list_make1(plan->lefttree) : NIL;
}

bool is_shard(const Plan* plan) {
  return IsA(plan, ForeignScan) && !plan->qual &&
         is_postgres_fdw(((const ForeignScan*)plan)->fs_server);
}

void limit_shards(Plan* plan, const PlannerInfo* root) {
  if (plan->qual) return;
  foreach_ptr(Plan, child, children_of(plan)) limit_shards(child, root);
  if (!is_shard(plan)) return;
  const PathKey* key = linitial(root->sort_pathkeys);
  ask_for_distance((ForeignScan*)plan, key->pk_eclass->ec_sortref);
  send_limit((ForeignScan*)plan, root->parse);
}

Append* ask_shards_at_once(Plan** plan) {
  if (!*plan || (*plan)->qual || !enable_async_append) return NULL;
  if (IsA(*plan, Result)) return ask_shards_at_once(&(*plan)->lefttree);
  List* children = children_of(*plan);
  int shards = 0;
  foreach_ptr(Plan, child, children) { shards += is_shard(child); }
  if (shards == 0) return NULL;

  Append* append = IsA(*plan, Append) ? (Append*)*plan : makeNode(Append);
  if (IsA(*plan, MergeAppend)) {
    const MergeAppend* merge = (const MergeAppend*)*plan;
    append->plan = merge->plan;
    append->plan.type = T_Append;
    append->apprelids = merge->apprelids;
    append->appendplans = children;
    append->first_partial_plan = list_length(children);
    append->PARTITION_PRUNING = merge->PARTITION_PRUNING;
  }
  if (list_length(children) > 1) { /* or else the planner will remove the Append */
    foreach_ptr(Plan, child, children) child->async_capable = is_shard(child);
    append->nasyncplans = shards;
  }
  *plan = &append->plan;
  return append;
}

List* list_shards(Plan* plan) {
  if (IsA(plan, ForeignScan)) return list_make1(plan);
  List* shards = NIL;
  foreach_ptr(Plan, child, children_of(plan)) shards = list_concat(shards, list_shards(child));
  return shards;
}
