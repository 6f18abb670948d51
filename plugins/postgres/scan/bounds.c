/* A bound is a comparison such as `distance < 0.2`, or `1 - distance > 0.8`. It is solved for the
 * distance, so that the scan never applies the user's arithmetic to a row that a policy hides.
 *
 * The planner peels the operations off the distance, and the scan undoes them on the limit, when it
 * has their operands. Each operation, and each undoing, rounds to a neighbouring double. So moving
 * the limit outwards by one double before and after each leaves out no row that passes. */
#include "plugins/postgres/scan/bounds.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/backports.h"

/* The expressions that stand for one bound. Its steps follow, outermost first. */
enum { kBoundQuery, kBoundLimit, kBoundIsAtMost, kBoundSteps, kBoundLength };
enum { kStepOperation, kStepOperand, kStepLength };

/* What is done to a term, with an operand that is the same for every row. */
typedef enum Operation { ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE } Operation;

bool is_same_for_every_row(Expr* expression) {
  return !contain_var_clause((Node*)expression) && !contain_volatile_functions((Node*)expression);
}

Expr* query_of_distance(IndexOptInfo* index, Expr* expression) {
  if (!IsA(expression, OpExpr)) return NULL;
  const OpExpr* call = (const OpExpr*)expression;
  if (!OidIsValid(get_op_opfamily_sortfamily(call->opno, index->opfamily[0]))) return NULL;
  for (int side = 0; side < 2; ++side) { /* every distance is symmetric */
    Expr* query = list_nth(call->args, 1 - side);
    if (match_index_to_operand(list_nth(call->args, side), 0, index) &&
        is_same_for_every_row(query)) {
      return query;
    }
  }
  return NULL;
}

/* `term` is at most `limit`, or at least. */
typedef struct Inequality {
  Expr* term;
  Expr* limit;
  bool is_at_most;
} Inequality;

static bool read_comparison(Expr* clause, Inequality* found) {
  if (!IsA(clause, OpExpr)) return false;
  const OpExpr* call = (const OpExpr*)clause;
  switch (get_opcode(call->opno)) {
    case F_FLOAT84LT:
    case F_FLOAT84LE:
    case F_FLOAT48LT:
    case F_FLOAT48LE:
    case F_FLOAT8LT:
    case F_FLOAT8LE:
      *found = (Inequality){linitial(call->args), lsecond(call->args), true};
      break;
    case F_FLOAT84GT:
    case F_FLOAT84GE:
    case F_FLOAT48GT:
    case F_FLOAT48GE:
    case F_FLOAT8GT:
    case F_FLOAT8GE:
      *found = (Inequality){linitial(call->args), lsecond(call->args), false};
      break;
    default:
      return false;
  }
  if (is_same_for_every_row(found->term)) {
    *found = (Inequality){found->limit, found->term, !found->is_at_most};
  }
  if (exprType((Node*)found->limit) == FLOAT4OID) {
    found->limit = (Expr*)makeFuncExpr(F_FLOAT8_FLOAT4, FLOAT8OID, list_make1(found->limit),
                                       InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
  }
  return is_same_for_every_row(found->limit);
}

static Expr* make_number(double value) {
  return (Expr*)makeConst(FLOAT8OID, -1, InvalidOid, sizeof value, Float8GetDatum(value), false,
                          FLOAT8PASSBYVAL);
}

/* Takes the outermost operation off `term`, and gives its step; or NIL if it cannot be undone. */
static List* peel_step(Expr** term) {
  if (!IsA(*term, OpExpr)) return NIL;
  const OpExpr* call = (const OpExpr*)*term;
  const Oid function = get_opcode(call->opno);
  if (function == F_FLOAT8UM) {
    *term = linitial(call->args);
    return list_make2(make_number(MULTIPLY), make_number(-1));
  }
  if (list_length(call->args) != 2) return NIL;
  const bool term_is_left = is_same_for_every_row(lsecond(call->args));
  Expr* operand = list_nth(call->args, term_is_left ? 1 : 0);
  if (!is_same_for_every_row(operand)) return NIL;
  *term = list_nth(call->args, term_is_left ? 0 : 1);

  switch (function) {
    case F_FLOAT8PL:
      return list_make2(make_number(ADD), operand);
    case F_FLOAT8MI:
      return list_make2(make_number(term_is_left ? SUBTRACT : SUBTRACT_FROM), operand);
    case F_FLOAT8MUL:
      return list_make2(make_number(MULTIPLY), operand);
    case F_FLOAT8DIV:
      return term_is_left ? list_make2(make_number(DIVIDE), operand) : NIL;
    default:
      return NIL;
  }
}

static List* read_bound(IndexOptInfo* index, Expr* clause) {
  Inequality bound;
  if (contain_subplans((Node*)clause) || !read_comparison(clause, &bound)) return NIL;
  List* steps = NIL;
  Expr* query;
  while (!(query = query_of_distance(index, bound.term))) {
    List* step = peel_step(&bound.term);
    if (!step) return NIL;
    steps = list_concat(steps, step);
  }
  const int count = list_length(steps) / kStepLength;
  return list_concat(
      list_make4(query, bound.limit, makeBoolConst(bound.is_at_most, false), make_number(count)),
      steps);
}

List* find_bounds(IndexOptInfo* index) {
  List* bounds = NIL;
  foreach_node(RestrictInfo, condition, index->rel->baserestrictinfo) {
    bounds = list_concat(bounds, read_bound(index, condition->clause));
  }
  return bounds;
}

static NullableDatum evaluate(List* bounds, int place, ExprContext* context) {
  NullableDatum result;
  result.value = ExecEvalExprSwitchContext(list_nth(bounds, place), context, &result.isnull);
  return result;
}

static int evaluate_integer(List* bounds, int place, ExprContext* context) {
  return (int)DatumGetFloat8(evaluate(bounds, place, context).value);
}

/* A term is at most `value`, or at least. With a value of NaN, nothing is known of it. */
typedef struct Threshold {
  double value;
  bool is_at_most;
} Threshold;

static Threshold loosen(Threshold threshold) {
  const double outwards = threshold.is_at_most ? INFINITY : -INFINITY;
  threshold.value = isfinite(threshold.value) ? nextafter(threshold.value, outwards) : NAN;
  return threshold;
}

/* From the threshold of an operation's result, gives that of its term. */
static Threshold undo(Threshold result, Operation operation, double operand) {
  const bool scales = operation == MULTIPLY || operation == DIVIDE;
  if (!isfinite(operand) || (scales && operand == 0)) return (Threshold){.value = NAN};
  const double value = loosen(result).value;
  const bool turns = operation == SUBTRACT_FROM || (scales && operand < 0);
  Threshold term = {.is_at_most = result.is_at_most != turns};
  switch (operation) {
    case ADD:
      term.value = value - operand;
      break;
    case SUBTRACT:
      term.value = value + operand;
      break;
    case SUBTRACT_FROM:
      term.value = operand - value;
      break;
    case MULTIPLY:
      term.value = value / operand;
      break;
    case DIVIDE:
      term.value = value * operand;
      break;
  }
  return loosen(term);
}

Reach evaluate_bounds(List* bounds, NullableDatum query, ExprContext* context) {
  Reach reach = {.radius = get_float8_infinity()};
  for (int place = 0; place < list_length(bounds);) {
    const NullableDatum from = evaluate(bounds, place + kBoundQuery, context);
    const NullableDatum limit = evaluate(bounds, place + kBoundLimit, context);
    if (from.isnull || limit.isnull) return (Reach){.is_empty = true};
    const bool is_at_most = DatumGetBool(evaluate(bounds, place + kBoundIsAtMost, context).value);
    int steps = evaluate_integer(bounds, place + kBoundSteps, context);

    Threshold distance = {DatumGetFloat8(limit.value), is_at_most};
    for (place += kBoundLength; steps > 0; --steps, place += kStepLength) {
      const NullableDatum operand = evaluate(bounds, place + kStepOperand, context);
      if (operand.isnull) return (Reach){.is_empty = true};
      distance = undo(distance, evaluate_integer(bounds, place + kStepOperation, context),
                      DatumGetFloat8(operand.value));
    }
    if (!distance.is_at_most || !isfinite(distance.value) || query.isnull ||
        !datum_image_eq(from.value, query.value, false, -1)) {
      continue;
    }
    reach.radius = fmin(reach.radius, distance.value);
    reach.excludes_nan |= is_at_most;
  }
  return reach;
}
