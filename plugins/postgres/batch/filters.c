#include "plugins/postgres/batch/filters.h"

#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "plugins/postgres/filter/attributes.h"
#include "plugins/postgres/pages/page.h"

typedef struct Parser {
  Relation index;
  BatchFilter* result;
  int column; /* of the index, whose conditions are being read */
  const char* name;
} Parser;

static void refuse_filter(const Parser* parser, const char* reason) __attribute__((noreturn));
static void refuse_filter(const Parser* parser, const char* reason) {
  ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
          errmsg("cannot filter index \"%s\" on \"%s\": %s", RelationGetRelationName(parser->index),
                 parser->name, reason));
}

static char* string_of(const JsonbValue* value) {
  return pnstrdup(value->val.string.val, value->val.string.len);
}

/* Renaming a table's column does not rename the index's. */
static int find_column(const Parser* parser) {
  Relation index = parser->index;
  for (int column = 1; column <= count_attributes(index); ++column) {
    const AttrNumber source = index->rd_index->indkey.values[column];
    const char* name = source != InvalidAttrNumber
                           ? get_attname(index->rd_index->indrelid, source, false)
                           : NameStr(TupleDescAttr(RelationGetDescr(index), column)->attname);
    if (strcmp(name, parser->name) == 0) return column;
  }
  refuse_filter(parser, "it is not one of the columns after the vector");
}

static Oid type_of_values(const Parser* parser) {
  const Oid type = parser->index->rd_opcintype[parser->column];
  if (type != ANYENUMOID) return type;
  return getBaseType(TupleDescAttr(RelationGetDescr(parser->index), parser->column)->atttypid);
}

/* A type that only casts to the operator class's may compare otherwise, as citext does. */
static bool compares_as_its_class(const Parser* parser) {
  const Oid own = TupleDescAttr(RelationGetDescr(parser->index), parser->column)->atttypid;
  return lookup_type_cache(own, TYPECACHE_BTREE_OPFAMILY)->btree_opintype ==
         parser->index->rd_opcintype[parser->column];
}

static Datum parse_value(const Parser* parser, Oid type, const JsonbValue* value) {
  char* written = NULL;
  if (value->type == jbvString) written = string_of(value);
  if (value->type == jbvBool) written = pstrdup(value->val.boolean ? "true" : "false");
  if (value->type == jbvNumeric) {
    written =
        DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
  }
  if (!written) refuse_filter(parser, "a value must be a string, a number or a boolean");

  Oid input;
  Oid parameter;
  getTypeInputInfo(type, &input, &parameter);
  return OidInputFunctionCall(input, written, parameter, -1);
}

static bool is_json_array(const JsonbValue* value) {
  return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

static bool is_json_object(const JsonbValue* value) {
  return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static Condition* record_condition(const Parser* parser, int32 comparison, int count) {
  Condition* condition = palloc_object(Condition);
  *condition = (Condition){parser->column, comparison, type_of_values(parser), count,
                           palloc_array(Datum, count)};
  parser->result->conditions = lappend(parser->result->conditions, condition);
  return condition;
}

static Condition* parse_values(const Parser* parser, int32 comparison, const JsonbValue* operand) {
  JsonbContainer* set = is_json_array(operand) ? operand->val.binary.data : NULL;
  const int count = set ? (int)JsonContainerSize(set) : 1;
  if (set && count > kMostMembers - parser->result->filter.member_count) {
    refuse_filter(parser, psprintf("a filter's arrays may have %d elements in all", kMostMembers));
  }
  Condition* condition = record_condition(parser, comparison, count);
  for (int i = 0; i < count; ++i) {
    condition->values[i] =
        parse_value(parser, condition->type, set ? getIthJsonbValueFromContainer(set, i) : operand);
  }
  return condition;
}

static void parse_condition(const Parser* parser, int32 comparison, const JsonbValue* operand) {
  Filter* filter = &parser->result->filter;
  const int attribute = parser->column - 1;
  const Oid type = parser->index->rd_opcintype[parser->column];
  const bool is_equality = comparison == GPUANN_COMPARE_EQUAL;
  if ((operand->type == jbvNull || is_json_array(operand)) && !is_equality &&
      comparison != GPUANN_COMPARE_NOT_EQUAL) {
    refuse_filter(parser, "only = and <> take null or an array");
  }
  if (operand->type == jbvNull) {
    comparison = is_equality ? GPUANN_COMPARE_IS_NULL : GPUANN_COMPARE_IS_NOT_NULL;
    record_condition(parser, comparison, 0);
    add_condition(filter, attribute, comparison, 0);
    return;
  }
  if (is_json_array(operand)) comparison = is_equality ? GPUANN_COMPARE_IN : GPUANN_COMPARE_NOT_IN;
  if (!compares_as_its_class(parser) ||
      !can_compare(type, parser->index->rd_indcollation[parser->column], comparison)) {
    refuse_filter(parser, "the index cannot compare its type, or its collation, in that way");
  }

  const Condition* condition = parse_values(parser, comparison, operand);
  parser->result->has_hashes |= fidelity_of(type) == FIDELITY_HASH;
  int64* members = palloc_array(int64, condition->count);
  for (int i = 0; i < condition->count; ++i) members[i] = attribute_of(type, condition->values[i]);
  if (is_json_array(operand)) {
    add_set(filter, attribute, comparison, members, condition->count);
  } else {
    add_condition(filter, attribute, comparison, members[0]);
  }
  pfree(members);
}

const char* name_comparison(int32 comparison) {
  static const char* const kNames[] = {
      [GPUANN_COMPARE_EQUAL] = "=",   [GPUANN_COMPARE_NOT_EQUAL] = "<>",
      [GPUANN_COMPARE_LESS] = "<",    [GPUANN_COMPARE_LESS_OR_EQUAL] = "<=",
      [GPUANN_COMPARE_GREATER] = ">", [GPUANN_COMPARE_GREATER_OR_EQUAL] = ">="};
  return kNames[comparison];
}

static int32 parse_comparison(const Parser* parser, const char* name) {
  for (int32 comparison = GPUANN_COMPARE_EQUAL; comparison <= GPUANN_COMPARE_GREATER_OR_EQUAL;
       ++comparison) {
    if (strcmp(name, name_comparison(comparison)) == 0) return comparison;
  }
  refuse_filter(parser, psprintf("\"%s\" is none of =, <>, <, <=, > and >=", name));
}

/* Gives the key of an object's next pair, or NULL at its end. */
static const char* next_pair(JsonbIterator** pairs, JsonbValue* value) {
  JsonbIteratorToken token = JsonbIteratorNext(pairs, value, true);
  if (token == WJB_BEGIN_OBJECT) token = JsonbIteratorNext(pairs, value, true);
  if (token != WJB_KEY) return NULL;
  const char* key = string_of(value);
  JsonbIteratorNext(pairs, value, true);
  return key;
}

static void parse_column(const Parser* parser, JsonbValue value) {
  if (!is_json_object(&value)) {
    parse_condition(parser, GPUANN_COMPARE_EQUAL, &value);
    return;
  }
  JsonbIterator* pairs = JsonbIteratorInit(value.val.binary.data);
  for (const char* name; (name = next_pair(&pairs, &value));) {
    parse_condition(parser, parse_comparison(parser, name), &value);
  }
}

const BatchFilter* parse_filter(Relation index, Jsonb* object) {
  if (!JB_ROOT_IS_OBJECT(object)) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("a filter must be a JSON object"));
  }
  Parser parser = {.index = index, .result = palloc0_object(BatchFilter)};
  JsonbIterator* pairs = JsonbIteratorInit(&object->root);
  for (JsonbValue value; (parser.name = next_pair(&pairs, &value));) {
    parser.column = find_column(&parser);
    parse_column(&parser, value);
  }
  return parser.result->filter.count > 0 ? parser.result : NULL;
}

Rechecker create_rechecker(Relation index) {
  return (Rechecker){index, BuildIndexInfo(index), CreateExecutorState()};
}

void free_rechecker(Rechecker* rechecker) { FreeExecutorState(rechecker->state); }

/* Under a deterministic collation, texts are equal only if their bytes are. */
static bool is_among(const Condition* set, Datum value) {
  const bool is_text = set->type == TEXTOID;
  if (is_text) value = PointerGetDatum(DatumGetTextPP(value));
  for (int i = 0; i < set->count; ++i) {
    if (datum_image_eq(value, set->values[i], false, is_text ? -1 : UUID_LEN)) return true;
  }
  return false;
}

bool truly_passes(const Rechecker* rechecker, const BatchFilter* filter, TupleTableSlot* row) {
  if (!filter || !filter->has_hashes) return true;
  ExprContext* context = GetPerTupleExprContext(rechecker->state);
  ResetExprContext(context);
  context->ecxt_scantuple = row;
  Datum values[INDEX_MAX_KEYS];
  bool nulls[INDEX_MAX_KEYS];
  FormIndexDatum(rechecker->info, row, rechecker->state, values, nulls);

  MemoryContext outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
  bool passes = true;
  foreach_ptr(Condition, condition, filter->conditions) {
    if (condition->count == 0 || fidelity_of(condition->type) != FIDELITY_HASH) continue;
    passes &= !nulls[condition->column] && is_among(condition, values[condition->column]);
  }
  MemoryContextSwitchTo(outer);
  return passes;
}
