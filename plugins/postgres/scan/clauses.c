#include "plugins/postgres/scan/clauses.h"

#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/paths.h"
#include "utils/array.h"
#include "utils/date.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/filter/attributes.h"
#include "plugins/postgres/scan/bounds.h"

/* The integers of a test. The type is that of the operand, or of its elements. */
enum { kTestColumn, kTestComparison, kTestType };

/* ---- Planning */

typedef struct Match {
  int column; /* 0 if the index cannot apply the condition */
  int32 comparison;
  Oid type;
  Expr* operand;
} Match;

static const Match kNoMatch = {0};

static int column_of(IndexOptInfo* index, void* expression) {
  for (int column = 1; column < index->nkeycolumns; ++column) {
    if (match_index_to_operand(expression, column, index)) return column;
  }
  return 0;
}

/* What an operator means is known from the B-tree family of the column's type. 0 if it is not. */
static int32 comparison_of(Oid function, Oid column_type) {
  static const int32 kByStrategy[] = {
      [BTLessStrategyNumber] = GPUANN_COMPARE_LESS,
      [BTLessEqualStrategyNumber] = GPUANN_COMPARE_LESS_OR_EQUAL,
      [BTEqualStrategyNumber] = GPUANN_COMPARE_EQUAL,
      [BTGreaterEqualStrategyNumber] = GPUANN_COMPARE_GREATER_OR_EQUAL,
      [BTGreaterStrategyNumber] = GPUANN_COMPARE_GREATER};
  const Oid family = get_opclass_family(GetDefaultOpClass(column_type, BTREE_AM_OID));
  if (get_op_opfamily_strategy(get_negator(function), family) == BTEqualStrategyNumber) {
    return GPUANN_COMPARE_NOT_EQUAL;
  }
  return kByStrategy[get_op_opfamily_strategy(function, family)];
}

static Match match_operator(IndexOptInfo* index, Oid function, Oid collation, Expr* left,
                            Expr* right) {
  const int column = column_of(index, left);
  if (column == 0 || !OidIsValid(function)) return kNoMatch;
  if (!is_same_for_every_row(right) || contain_subplans((Node*)right)) return kNoMatch;
  const Oid type = index->opcintype[column];
  Oid left_type;
  Oid right_type;
  op_input_types(function, &left_type, &right_type);
  if (left_type != type || fidelity_of(right_type) != fidelity_of(type)) return kNoMatch;
  const int32 comparison = comparison_of(function, type);
  if (comparison == 0 || !can_compare(type, collation, comparison)) return kNoMatch;
  return (Match){column, comparison, right_type, right};
}

static Match match_comparison(IndexOptInfo* index, const OpExpr* call) {
  if (list_length(call->args) != 2) return kNoMatch;
  Expr* left = linitial(call->args);
  Expr* right = lsecond(call->args);
  const Match match = match_operator(index, call->opno, call->inputcollid, left, right);
  if (match.column != 0) return match;
  return match_operator(index, get_commutator(call->opno), call->inputcollid, right, left);
}

static Match match_set(IndexOptInfo* index, const ScalarArrayOpExpr* call) {
  Match match = match_operator(index, call->opno, call->inputcollid, linitial(call->args),
                               lsecond(call->args));
  if (match.comparison != (call->useOr ? GPUANN_COMPARE_EQUAL : GPUANN_COMPARE_NOT_EQUAL))
    return kNoMatch;
  match.comparison = call->useOr ? GPUANN_COMPARE_IN : GPUANN_COMPARE_NOT_IN;
  return match;
}

static Match match_constant(IndexOptInfo* index, void* column, int32 comparison, bool value) {
  return (Match){column_of(index, column), comparison, BOOLOID, (Expr*)makeBoolConst(value, false)};
}

static Match match_clause(IndexOptInfo* index, Expr* clause) {
  const Match itself = match_constant(index, clause, GPUANN_COMPARE_EQUAL, true);
  if (itself.column != 0) return itself;
  if (IsA(clause, OpExpr)) return match_comparison(index, (OpExpr*)clause);
  if (IsA(clause, ScalarArrayOpExpr)) return match_set(index, (ScalarArrayOpExpr*)clause);
  if (IsA(clause, NullTest)) {
    const NullTest* test = (const NullTest*)clause;
    const int32 comparison =
        test->nulltesttype == IS_NULL ? GPUANN_COMPARE_IS_NULL : GPUANN_COMPARE_IS_NOT_NULL;
    return match_constant(index, test->arg, comparison, false);
  }
  if (IsA(clause, BooleanTest)) {
    const BooleanTest* test = (const BooleanTest*)clause;
    if (test->booltesttype != IS_TRUE && test->booltesttype != IS_FALSE) return kNoMatch;
    return match_constant(index, test->arg, GPUANN_COMPARE_EQUAL, test->booltesttype == IS_TRUE);
  }
  if (!IsA(clause, BoolExpr) || ((BoolExpr*)clause)->boolop != NOT_EXPR) return kNoMatch;
  return match_constant(index, linitial(((BoolExpr*)clause)->args), GPUANN_COMPARE_EQUAL, false);
}

IndexClauses find_index_clauses(IndexOptInfo* index) {
  IndexClauses found = {0};
  foreach_node(RestrictInfo, condition, index->rel->baserestrictinfo) {
    const Match match = match_clause(index, condition->clause);
    if (match.column == 0) continue;
    found.conditions = lappend(found.conditions, condition);
    found.operands = lappend(found.operands, match.operand);
    found.tests =
        lappend(found.tests, list_make3_int(match.column, match.comparison, (int)match.type));
  }
  return found;
}

/* ---- Running */

/* An operand, as the attributes that may compare equal to it. */
typedef struct Equals {
  int64 least;
  int64 most;
} Equals;

static bool is_time(Oid type) {
  return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* Two times of different types are compared in the finer one. Where that is the operand's, the
 * column's conversion is not undone exactly: clocks are put back, by as much as a day. */
static Equals convert_time(Oid column_type, Oid type, int64 value) {
  const int64 day = type == DATEOID ? 1 : USECS_PER_DAY;
  const int64 safe_days = 2000000; /* either side of the year 2000, in which no cast overflows */
  if (value / day < -safe_days || value / day > safe_days) {
    return (Equals){PG_INT64_MIN, PG_INT64_MAX};
  }

  Datum time = Int64GetDatum(value * (USECS_PER_DAY / day));
  if (column_type == TIMESTAMPTZOID) time = DirectFunctionCall1(timestamp_timestamptz, time);
  if (type == TIMESTAMPTZOID) time = DirectFunctionCall1(timestamptz_timestamp, time);
  value = DatumGetInt64(time);
  if (column_type == DATEOID) return (Equals){value / USECS_PER_DAY - 2, value / USECS_PER_DAY + 2};
  const int64 margin = type == TIMESTAMPTZOID ? USECS_PER_DAY : 0;
  return (Equals){value - margin, value + margin};
}

static Equals convert_operand(Oid column_type, Oid type, Datum operand) {
  const int64 value = attribute_of(type, operand);
  if (type != column_type && is_time(type)) return convert_time(column_type, type, value);
  return (Equals){value, value};
}

static void add_comparison(Filter* filter, int attribute, int32 comparison, Equals operand) {
  if (operand.least == operand.most) {
    add_condition(filter, attribute, comparison, operand.least);
  } else if (comparison != GPUANN_COMPARE_NOT_EQUAL) {
    if (comparison != GPUANN_COMPARE_LESS && comparison != GPUANN_COMPARE_LESS_OR_EQUAL) {
      add_condition(filter, attribute, GPUANN_COMPARE_GREATER_OR_EQUAL, operand.least);
    }
    if (comparison != GPUANN_COMPARE_GREATER && comparison != GPUANN_COMPARE_GREATER_OR_EQUAL) {
      add_condition(filter, attribute, GPUANN_COMPARE_LESS_OR_EQUAL, operand.most);
    }
  }
}

/* It adds nothing for a set that is too large, or is of times that it cannot convert exactly. */
static void add_array(Filter* filter, List* test, Oid column_type, ArrayType* array) {
  const int32 comparison = list_nth_int(test, kTestComparison);
  const int size = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
  if (size > kMostMembers || (size == 0 && comparison == GPUANN_COMPARE_NOT_IN))
    return; /* passes NULL */
  int64* members = palloc_array(int64, size);
  int count = 0;
  Datum element;
  bool is_null;
  for (ArrayIterator each = array_create_iterator(array, 0, NULL);
       array_iterate(each, &element, &is_null);) {
    if (is_null && comparison == GPUANN_COMPARE_NOT_IN) pass_nothing(filter);
    if (is_null) continue;
    const Equals member = convert_operand(column_type, list_nth_int(test, kTestType), element);
    if (member.least != member.most) return;
    members[count++] = member.least;
  }
  add_set(filter, list_nth_int(test, kTestColumn) - 1, comparison, members, count);
}

const Filter* evaluate_index_clauses(Relation index, List* tests, List* operands,
                                     ExprContext* context) {
  Filter* filter = palloc0_object(Filter);
  for (int i = 0; i < list_length(tests); ++i) {
    List* test = list_nth(tests, i);
    const int column = list_nth_int(test, kTestColumn);
    const int32 comparison = list_nth_int(test, kTestComparison);
    const Oid column_type = index->rd_opcintype[column];
    bool is_null;
    const Datum operand = ExecEvalExprSwitchContext(list_nth(operands, i), context, &is_null);
    if (is_null) {
      pass_nothing(filter);
    } else if (comparison == GPUANN_COMPARE_IN || comparison == GPUANN_COMPARE_NOT_IN) {
      add_array(filter, test, column_type, DatumGetArrayTypeP(operand));
    } else {
      add_comparison(filter, column - 1, comparison,
                     convert_operand(column_type, list_nth_int(test, kTestType), operand));
    }
  }
  return filter->count > 0 ? filter : NULL;
}
