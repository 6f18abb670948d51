#include "plugins/postgres/scan/planner.h"

#include "commands/defrem.h"
#include "optimizer/appendinfo.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/scan/ordered_scan.h"
#include "plugins/postgres/scan/top_k.h"
#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/settings.h"
#include "plugins/postgres/warm/readiness.h"

static set_rel_pathlist_hook_type next_table_hook;
static create_upper_paths_hook_type next_upper_hook;

static bool can_be_evaluated_twice(Node* expression) {
  return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

/* Whether the query is the first rows of an order, and their number is known when it starts. With
 * ties, or with rows that cannot be locked, the Limit may ask for any number more. */
static bool is_top_k_query(const PlannerInfo* root) {
  const Query* query = root->parse;
  return query->limitCount && query->limitOption == LIMIT_OPTION_COUNT && query->sortClause &&
         !query->rowMarks && !query->setOperations && !query->distinctClause && !query->hasAggs &&
         !query->groupClause && !query->hasWindowFuncs && !query->hasTargetSRFs &&
         can_be_evaluated_twice(query->limitCount) && can_be_evaluated_twice(query->limitOffset);
}

/* Whether a plan without the index would have to read the whole table. */
static bool has_no_short_cut(const PlannerInfo* root, const IndexOptInfo* index) {
  foreach_node(IndexOptInfo, other, index->rel->indexlist) {
    if (other != index && other->amcanorderbyop) return false;
  }
  return !index->rel->baserestrictinfo && bms_membership(root->all_baserels) == BMS_SINGLETON;
}

/* What a query must do before it can search at all. A load moves each page several times. */
static Cost cost_of_getting_ready(const PlannerInfo* root, const IndexOptInfo* index,
                                  bool is_exact) {
  enum { kPassesOfLoad = 4 };
  const Cost pass =
      index->pages * seq_page_cost + index->tuples * (cpu_tuple_cost + cpu_operator_cost);
  /* Workers can share a scan of the table, but not this. The cost of that scan hardly shows it. */
  const Cost lone_pass = pass * (1 + max_parallel_workers_per_gather);
  switch (judge_readiness(index->indexoid)) {
    case QUICK_TO_LOAD: /* the cost of a scan cannot be compared with, since it leaves out TOAST */
      return !is_exact && has_no_short_cut(root, index) ? 0 : kPassesOfLoad * pass;
    case NOT_LOADED:
      return kPassesOfLoad * pass;
    case NOT_SERVED:
      return lone_pass;
    case READY_AS_CODES:
      return is_exact ? lone_pass : 0;
    default:
      return 0;
  }
}

/* The first rows of an approximate search cost a round trip, and the rest little. An exact one
 * passes over every vector first. */
void estimate_cost(PlannerInfo* root, IndexPath* path, double loops, Cost* startup, Cost* total,
                   Selectivity* selectivity, double* correlation, double* pages) {
  IndexOptInfo* index = path->indexinfo;
  const Selectivity passing = clauselist_selectivity(root, find_index_clauses(index).conditions,
                                                     (int)index->rel->relid, JOIN_INNER, NULL);
  const double rows = passing * index->tuples;
  *selectivity = index->rel->tuples > 0 ? Min(1, rows / index->rel->tuples) : 1;
  *correlation = 0;
  *pages = 0;
  const bool is_exact =
      settings.recall == 1 || (settings.order == ORDER_STRICT && !is_top_k_query(root));
  *startup = random_page_cost + cost_of_getting_ready(root, index, is_exact);
  if (is_exact) *startup += rows * cpu_operator_cost;
  *total = *startup + rows * (cpu_index_tuple_cost + cpu_operator_cost);
}

/* The expression of `key` that is a distance of the index, or NULL. */
static Expr* match_distance(PlannerInfo* root, IndexOptInfo* index, const PathKey* key) {
  RelOptInfo* table = index->rel;
  RelOptInfo* named = IS_OTHER_REL(table)
                          ? find_base_rel(root, bms_singleton_member(table->top_parent_relids))
                          : table;
  foreach_node(EquivalenceMember, member, key->pk_eclass->ec_members) {
    if (!bms_equal(member->em_relids, named->relids)) continue;
    Node* expression = (Node*)member->em_expr;
    if (named != table) {
      expression = adjust_appendrel_attrs_multilevel(root, expression, table, named);
    }
    if (query_of_distance(index, (Expr*)expression) &&
        get_op_opfamily_sortfamily(((OpExpr*)expression)->opno, index->opfamily[0]) ==
            key->pk_opfamily) {
      return (Expr*)expression;
    }
  }
  return NULL;
}

static void add_scan_path(PlannerInfo* root, IndexOptInfo* index, PathKey* key) {
  Expr* distance = match_distance(root, index, key);
  if (!distance) return;
  IndexPath* model =
      create_index_path(root, index, NIL, list_make1(distance), list_make1_int(0), list_make1(key),
                        ForwardScanDirection, false, index->rel->lateral_relids, 1, false);
  const IndexClauses clauses = find_index_clauses(index);
  const bool has_others = list_length(clauses.conditions) < list_length(index->indrestrictinfo);
  Path* bitmap = has_others && enable_bitmapscan ? find_bitmap_path(root, index->rel) : NULL;
  add_path(index->rel, create_ordered_scan_path(model, distance, &clauses, bitmap));
}

static void add_scan_paths(PlannerInfo* root, RelOptInfo* table, Index place,
                           RangeTblEntry* entry) {
  if (next_table_hook) next_table_hook(root, table, place, entry);
  /* A query that wants every row is served best by a sort. */
  if (!enable_indexscan || root->tuple_fraction <= 0 || !root->query_pathkeys) return;
  if (entry->inh || entry->tablesample || IS_DUMMY_REL(table)) return;
  PathKey* key = linitial(root->query_pathkeys);
  if (!IS_ASCENDING(key) || key->pk_nulls_first || key->pk_eclass->ec_has_volatile) return;

  foreach_node(IndexOptInfo, index, table->indexlist) {
    if (index->amcostestimate != estimate_cost || index->hypothetical) continue;
    if (!index->indpred || index->predOK) add_scan_path(root, index, key);
  }
}

/* One such as nextval() would show in what order its rows came. */
static bool has_volatile_column(const Path* path) {
  return contain_volatile_functions((Node*)path->pathtarget->exprs);
}

static List* find_leading_scans(Path* path);

static List* find_leading_scans_of_all(List* paths) {
  List* scans = NIL;
  foreach_ptr(Path, path, paths) scans = list_concat(scans, find_leading_scans(path));
  return scans;
}

/* The numbers of the scans whose order reaches `path` through nodes that give the same rows
 * whatever the order. */
static List* find_leading_scans(Path* path) {
  if (!path->pathkeys || has_volatile_column(path)) return NIL;
  if (number_of_scan(path) != 0) return list_make1_int(number_of_scan(path));
  switch (nodeTag(path)) {
    case T_ProjectionPath:
      return find_leading_scans(((ProjectionPath*)path)->subpath);
    case T_IncrementalSortPath:
      return find_leading_scans(((SortPath*)path)->subpath);
    case T_SubqueryScanPath:
      return find_leading_scans(((SubqueryScanPath*)path)->subpath);
    case T_NestPath:
      return find_leading_scans(((JoinPath*)path)->outerjoinpath);
    case T_AppendPath:
      return find_leading_scans_of_all(((AppendPath*)path)->subpaths);
    case T_MergeAppendPath:
      return find_leading_scans_of_all(((MergeAppendPath*)path)->subpaths);
    default:
      return NIL;
  }
}

/* Whether `path` is of a partitioned table that has foreign partitions, and a gpuann index for the
 * query's order. Such an index has no pages for them, but says that their shards have one. */
static bool has_shards(PlannerInfo* root, const Path* path) {
  if (has_volatile_column(path)) return false;
  while (IsA(path, ProjectionPath)) path = ((const ProjectionPath*)path)->subpath;
  RelOptInfo* table = path->parent;
  if (!IsA(path, MergeAppendPath) && !IsA(path, AppendPath)) return false;
  bool has_index = false;
  List* indexes = list_partitioned_indexes(root, table);
  foreach_node(IndexOptInfo, index, indexes) {
    has_index |= index->relam == get_am_oid("gpuann", true) &&
                 match_distance(root, index, linitial(root->sort_pathkeys)) != NULL;
  }
  for (int i = 1; has_index && i < root->simple_rel_array_size; ++i) {
    const RelOptInfo* part = root->simple_rel_array[i];
    if (part && part->fdwroutine && bms_equal(part->top_parent_relids, table->relids)) return true;
  }
  return false;
}

/* Another index for the order, such as an hnsw, could leave the answer short. */
static bool is_sorted_whole(const Path* path) {
  while (IsA(path, ProjectionPath)) path = ((const ProjectionPath*)path)->subpath;
  return IsA(path, SortPath) || IsA(path, GatherMergePath);
}

/* A join may pass far fewer rows than was expected, and a scan below it cannot tell. This gives the
 * cheapest plan that sorts the joined rows, if the query can be run twice, and reads only local
 * tables, which can be planned twice. */
static Path* find_fallback(const PlannerInfo* root, const RelOptInfo* ordered) {
  if (bms_membership(root->all_baserels) != BMS_MULTIPLE ||
      contain_volatile_functions((Node*)root->parse))
    return NULL;
  for (int i = 1; i < root->simple_rel_array_size; ++i) {
    const RelOptInfo* table = root->simple_rel_array[i];
    if (table && (table->rtekind != RTE_RELATION || table->fdwroutine)) return NULL;
  }
  foreach_ptr(Path, path, ordered->pathlist) { /* the cheapest first */
    if (is_sorted_whole(path)) return path;
  }
  return NULL;
}

static void add_top_k_paths(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input,
                            RelOptInfo* output, void* extra) {
  if (next_upper_hook) next_upper_hook(root, stage, input, output, extra);
  if (stage != UPPERREL_FINAL || !root->sort_pathkeys || !is_top_k_query(root)) return;
  foreach_ptr(Path, path, output->pathlist) {
    if (!IsA(path, LimitPath)) continue;
    LimitPath* limit = (LimitPath*)path;
    List* scans = find_leading_scans(limit->subpath);
    if (scans || has_shards(root, limit->subpath)) {
      Path* fallback = scans ? find_fallback(root, input) : NULL;
      limit->subpath = create_top_k_path(output, limit->subpath, scans, fallback);
    }
  }
}

void install_planner_hooks(void) {
  register_ordered_scan();
  register_top_k();
  next_table_hook = set_rel_pathlist_hook;
  set_rel_pathlist_hook = add_scan_paths;
  next_upper_hook = create_upper_paths_hook;
  create_upper_paths_hook = add_top_k_paths;
}
