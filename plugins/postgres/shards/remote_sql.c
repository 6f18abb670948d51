#include "plugins/postgres/shards/remote_sql.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"

#include "plugins/postgres/backports.h"

/* postgres_fdw's fdw_private. The names of the tables follow if the scan is of none. */
enum { kStatement, kRetrievedColumns };

/* A constant goes in the text, so that the shard can keep its plan. postgres_fdw sends fdw_exprs as
 * parameters. */
static char* write_count(ForeignScan* scan, Node* count) {
  const Const* constant = (const Const*)count;
  if (IsA(count, Const) && !constant->constisnull) {
    return psprintf(INT64_FORMAT, DatumGetInt64(constant->constvalue));
  }
  scan->fdw_exprs = lappend(list_copy(scan->fdw_exprs), copyObject(count));
  return psprintf("$%d::bigint", list_length(scan->fdw_exprs));
}

void send_limit(ForeignScan* scan, const Query* query) {
  const char* rows = write_count(scan, query->limitCount);
  if (query->limitOffset) { /* which may be NULL, or make the sum overflow */
    rows = psprintf("%s + least(coalesce(%s, 0)::bigint, " INT64_FORMAT " - %s)", rows,
                    write_count(scan, query->limitOffset), PG_INT64_MAX, rows);
  }
  String* select = list_nth_node(String, scan->fdw_private, kStatement);
  select->sval = psprintf("%s LIMIT %s", select->sval, rows);
}

/* The first `mark` that is outside all quotes and parentheses, or else the end of the text.
 * postgres_fdw escapes a quote only by doubling it. */
static const char* find_mark(const char* text, const char* mark) {
  char quote = '\0';
  for (int depth = 0; *text; ++text) {
    if (quote) {
      if (*text == quote) quote = '\0';
    } else if (depth == 0 && strncmp(text, mark, strlen(mark)) == 0) {
      break;
    } else if (*text == '\'' || *text == '"') {
      quote = *text;
    } else {
      depth += (*text == '(') - (*text == ')');
    }
  }
  return text;
}

typedef struct Needs {
  const Expr* distance;
  List* columns; /* Vars */
} Needs;

/* Gives true for what a plain column cannot stand for. */
static bool find_columns(Node* node, Needs* needs) {
  if (!node || equal(node, needs->distance)) return false;
  if (!IsA(node, Var)) return expression_tree_walker(node, find_columns, needs);
  needs->columns = list_append_unique(needs->columns, node);
  return ((const Var*)node)->varattno <= 0;
}

/* Of a column that the scan retrieves. `list` is what follows SELECT. */
static char* remote_name(const char* list, List* retrieved, AttrNumber column) {
  for (int i = 0; list_nth_int(retrieved, i) != column; ++i) list = find_mark(list, ", ") + 2;
  return pnstrdup(list, find_mark(list, ", ") - list);
}

void ask_for_distance(ForeignScan* scan, Index key) {
  static const char kSelect[] = "SELECT ";
  static const char kOrderBy[] = " ORDER BY ";
  Needs needs = {0};
  foreach_node(TargetEntry, target, scan->scan.plan.targetlist) {
    if (key != 0 && target->ressortgroupref == key) needs.distance = target->expr;
  }
  if (scan->scan.scanrelid == 0 || !needs.distance ||
      find_columns((Node*)scan->scan.plan.targetlist, &needs)) {
    return;
  }
  const char* select = strVal(list_nth(scan->fdw_private, kStatement));
  const char* from = find_mark(select, " FROM ");
  const char* order = find_mark(from, kOrderBy);
  const char* direction = find_mark(order, " ASC NULLS LAST");
  if (*direction == '\0' || direction > find_mark(order, ", ")) return;
  const char* distance = order + strlen(kOrderBy);
  const char* list = pnstrdup(select + strlen(kSelect), from - select - strlen(kSelect));

  StringInfoData text;
  initStringInfo(&text);
  appendStringInfo(&text, "%s%.*s", kSelect, (int)(direction - distance), distance);
  List* places = list_make1_int(1);
  foreach_node(Var, column, needs.columns) {
    appendStringInfo(
        &text, ", %s",
        remote_name(list, list_nth(scan->fdw_private, kRetrievedColumns), column->varattno));
    places = lappend_int(places, list_length(places) + 1);
  }
  appendStringInfo(&text, "%.*s1%s", (int)(distance - from), from, direction);

  scan->fdw_private =
      lappend(list_copy(scan->fdw_private), makeString(psprintf("%u", scan->scan.scanrelid)));
  lfirst(list_nth_cell(scan->fdw_private, kStatement)) = makeString(text.data);
  lfirst(list_nth_cell(scan->fdw_private, kRetrievedColumns)) = places;
  scan->fdw_scan_tlist = add_to_flat_tlist(NIL, lcons((void*)needs.distance, needs.columns));
  scan->fdw_recheck_quals = NIL;
  scan->scan.scanrelid = 0;
}
