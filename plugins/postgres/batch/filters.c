#include "plugins/postgres/batch/filters.h"

#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "plugins/postgres/filter/attributes.h"
#include "plugins/postgres/pages/page.h"

/* The values that a hashed column may have. */
typedef struct Choice {
  int column;
  int count;
  Datum* values;
} Choice;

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

static Datum parse_value(const Parser* parser, const JsonbValue* value) {
  char* written = NULL;
  if (value->type == jbvString) written = string_of(value);
  if (value->type == jbvBool) written = pstrdup(value->val.boolean ? "true" : "false");
  if (value->type == jbvNumeric) {
    written =
        DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
  }
  if (!written) refuse_filter(parser, "a value must be a string, a number or a boolean");

  Oid type = parser->index->rd_opcintype[parser->column];
  if (type == ANYENUMOID) {
    type = getBaseType(TupleDescAttr(RelationGetDescr(parser->index), parser->column)->atttypid);
  }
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

static Choice* parse_values(const Parser* parser, const JsonbValue* operand) {
  const bool is_set = is_json_array(operand);
  JsonbContainer* set = is_set ? operand->val.binary.data : NULL;
  Choice* choice = palloc_object(Choice);
  *choice = (Choice){parser->column, is_set ? (int)JsonContainerSize(set) : 1, NULL};
  if (choice->count > kMostMembers - parser->result->filter.member_count) {
    refuse_filter(parser, psprintf("a filter's arrays may have %d elements in all", kMostMembers));
  }
  choice->values = palloc_array(Datum, choice->count);
  for (int i = 0; i < choice->count; ++i) {
    choice->values[i] =
        parse_value(parser, is_set ? getIthJsonbValueFromContainer(set, i) : operand);
  }
  return choice;
}

static void parse_condition(const Parser* parser, int32 comparison, const JsonbValue* operand) {
  Filter* filter = &parser->result->filter;
  const int attribute = parser->column - 1;
  const Oid type = parser->index->rd_opcintype[parser->column];
  const bool is_equality = comparison == GPUANN_EQUAL;
  if (operand->type == jbvNull || is_json_array(operand)) {
    if (!is_equality && comparison != GPUANN_NOT_EQUAL) {
      refuse_filter(parser, "only = and <> take null or an array");
    }
    if (operand->type == jbvNull) {
      add_condition(filter, attribute, is_equality ? GPUANN_IS_NULL : GPUANN_IS_NOT_NULL, 0);
      return;
    }
    comparison = is_equality ? GPUANN_IN : GPUANN_NOT_IN;
  }
  if (!can_compare(type, parser->index->rd_indcollation[parser->column], comparison)) {
    refuse_filter(parser, "the index cannot compare its type, or its collation, in that way");
  }

  Choice* choice = parse_values(parser, operand);
  if (fidelity_of(type) == FIDELITY_HASH) {
    parser->result->hashed = lappend(parser->result->hashed, choice);
  }
  int64* members = palloc_array(int64, choice->count);
  for (int i = 0; i < choice->count; ++i) members[i] = attribute_of(type, choice->values[i]);
  if (is_json_array(operand)) {
    add_set(filter, attribute, comparison, members, choice->count);
  } else {
    add_condition(filter, attribute, comparison, members[0]);
  }
  pfree(members);
}

static int32 parse_comparison(const Parser* parser, const char* name) {
  static const char* const kNames[] = {
      [GPUANN_EQUAL] = "=",          [GPUANN_NOT_EQUAL] = "<>", [GPUANN_LESS] = "<",
      [GPUANN_LESS_OR_EQUAL] = "<=", [GPUANN_GREATER] = ">",    [GPUANN_GREATER_OR_EQUAL] = ">="};
  for (int32 comparison = GPUANN_EQUAL; comparison < (int32)lengthof(kNames); ++comparison) {
    if (strcmp(name, kNames[comparison]) == 0) return comparison;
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
    parse_condition(parser, GPUANN_EQUAL, &value);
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
static bool is_chosen(const Choice* choice, Oid type, Datum value) {
  if (type == TEXTOID) value = PointerGetDatum(DatumGetTextPP(value));
  for (int i = 0; i < choice->count; ++i) {
    if (datum_image_eq(value, choice->values[i], false, type == TEXTOID ? -1 : UUID_LEN))
      return true;
  }
  return false;
}

bool truly_passes(const Rechecker* rechecker, const BatchFilter* filter, TupleTableSlot* row) {
  if (!filter || !filter->hashed) return true;
  ExprContext* context = GetPerTupleExprContext(rechecker->state);
  ResetExprContext(context);
  context->ecxt_scantuple = row;
  Datum values[INDEX_MAX_KEYS];
  bool nulls[INDEX_MAX_KEYS];
  FormIndexDatum(rechecker->info, row, rechecker->state, values, nulls);

  MemoryContext outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
  bool passes = true;
  foreach_ptr(Choice, choice, filter->hashed) {
    const int column = choice->column;
    passes &=
        !nulls[column] && is_chosen(choice, rechecker->index->rd_opcintype[column], values[column]);
  }
  MemoryContextSwitchTo(outer);
  return passes;
}
