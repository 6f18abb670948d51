#include "plugins/postgres/vector.h"

#include <float.h>
#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "plugins/common/vectors.h"
#include "plugins/postgres/protocol.h"

/* How pgvector stores both of its types. */
typedef struct StoredVector {
  int32 varlena_header;
  int16 dimension;
  int16 unused;
  char components[FLEXIBLE_ARRAY_MEMBER];
} StoredVector;

int32 metric_of_family(Oid family, Oid type) {
  for (int16 metric = GPUANN_METRIC_L2; metric <= GPUANN_METRIC_COSINE; ++metric) {
    if (OidIsValid(get_opfamily_member(family, type, type, metric))) return metric;
  }
  return 0;
}

int32 element_type_of(Oid type) {
  HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
  if (!HeapTupleIsValid(tuple)) elog(ERROR, "cache lookup failed for type %u", type);
  const char* name = NameStr(((Form_pg_type)GETSTRUCT(tuple))->typname);
  int32 element_type = 0;
  if (strcmp(name, "vector") == 0) element_type = GPUANN_TYPE_F32;
  if (strcmp(name, "halfvec") == 0) element_type = GPUANN_TYPE_F16;
  ReleaseSysCache(tuple);
  return element_type;
}

Shape shape_of_column(Relation index) {
  const Oid type = index->rd_opcintype[0];
  Shape shape = {.type = element_type_of(type),
                 .metric = metric_of_family(index->rd_opfamily[0], type)};
  if (shape.type == 0 || shape.metric == 0) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("gpuann cannot index type %s with this operator class", format_type_be(type)),
            errhint("The first column must be a vector or a halfvec."));
  }

  const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(index), 0);
  shape.dimension = column->atttypmod;
  getBaseTypeAndTypmod(column->atttypid, &shape.dimension); /* a domain's own */
  if (shape.dimension < 1 || shape.dimension > kMostDimensions) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("column does not have dimensions"),
            errhint("Give it a type such as vector(3), or index a cast to one."));
  }
  return shape;
}

/* The components themselves, or converted into `room`. */
static const float* as_floats(const Shape* shape, const char* components, float* room) {
  if (shape->type == GPUANN_TYPE_F32) return (const float*)components;
  const uint16* halves = (const uint16*)components;
  for (int i = 0; i < shape->dimension; ++i) room[i] = half_to_float(halves[i]);
  return room;
}

/* No sum of their squares can overflow, so their bits tell all. */
static plugin_vector_fault check_halves(const Shape* shape, const uint16* halves) {
  enum { kAllButSign = 0x7FFF, kInfinity = 0x7C00, kLanes = 16 };
  int16 largest[kLanes] = {0}; /* side by side, so that the compiler can use SIMD */
  int i = 0;
  for (; i + kLanes <= shape->dimension; i += kLanes) {
    for (int j = 0; j < kLanes; ++j)
      largest[j] = Max(largest[j], (int16)(halves[i + j] & kAllButSign));
  }
  int of_all = 0;
  for (; i < shape->dimension; ++i) of_all = Max(of_all, halves[i] & kAllButSign);
  for (int j = 0; j < kLanes; ++j) of_all = Max(of_all, largest[j]);
  if (of_all >= kInfinity) return PLUGIN_VECTOR_NOT_FINITE;
  return of_all == 0 && shape->metric == GPUANN_METRIC_COSINE ? PLUGIN_VECTOR_ZERO
                                                              : PLUGIN_VECTOR_GOOD;
}

const char* components_of(const Shape* shape, Datum value) {
  const StoredVector* vector = (const StoredVector*)PG_DETOAST_DATUM(value);
  if (vector->dimension != shape->dimension) {
    ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
            errmsg("expected %d dimensions, not %d", shape->dimension, vector->dimension));
  }
  if (VARSIZE(vector) != offsetof(StoredVector, components) + vector_bytes(shape)) {
    ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("a vector of %d dimensions has %u bytes", vector->dimension, VARSIZE(vector)));
  }
  const void* components = vector->components;
  const plugin_vector_fault fault =
      shape->type == GPUANN_TYPE_F16
          ? check_halves(shape, components)
          : plugin_check_vector(shape->metric, components, shape->dimension);
  if (fault == PLUGIN_VECTOR_ZERO) return NULL;
  if (fault != PLUGIN_VECTOR_GOOD) {
    ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
            errmsg("the vector %s", plugin_describe_fault(fault)));
  }
  return vector->components;
}

bool is_tiny(const Shape* shape, const char* components) {
  if (shape->metric != GPUANN_METRIC_COSINE || shape->type != GPUANN_TYPE_F32) return false;
  for (int i = 0; i < shape->dimension; ++i) {
    if (fabsf(((const float*)components)[i]) >= kTinyComponent) return false;
  }
  return true;
}

Oid distance_operator(Relation index) {
  const Oid family = index->rd_opfamily[0];
  const Oid type = index->rd_opcintype[0];
  return get_opfamily_member(family, type, type, metric_of_family(family, type));
}

Oid distance_function(Relation index) { return get_opcode(distance_operator(index)); }

static StoredVector* allocate_vector(const Shape* shape) {
  const size_t size = offsetof(StoredVector, components) + vector_bytes(shape);
  StoredVector* vector = palloc0(size);
  SET_VARSIZE(vector, size);
  vector->dimension = shape->dimension;
  return vector;
}

Datum make_vector(const Shape* shape, const char* components) {
  StoredVector* vector = allocate_vector(shape);
  memcpy(vector->components, components, vector_bytes(shape));
  return PointerGetDatum(vector);
}

Ruler create_ruler(Relation index, const Shape* shape, const char* query) {
  Ruler ruler = {
      .bytes = vector_bytes(shape), .query = allocate_vector(shape), .row = allocate_vector(shape)};
  memcpy(ruler.query->components, query, ruler.bytes);
  fmgr_info(distance_function(index), &ruler.function);
  return ruler;
}

double distance_to(Ruler* ruler, const char* components) {
  memcpy(ruler->row->components, components, ruler->bytes);
  return DatumGetFloat8(
      FunctionCall2(&ruler->function, PointerGetDatum(ruler->row), PointerGetDatum(ruler->query)));
}

/* A sum of n products in fp32, in any order, errs by at most n / 2 epsilons of the sum of their
 * magnitudes. That sum is the squared distance itself under L2, and at most 1 under cosine, where
 * the two lengths add as much error again. Both the library and the operator make these errors, and
 * each term may underflow besides. */
double least_distance(const Shape* shape, const char* query, float largest_component,
                      double distance) {
  if (isinf(largest_component)) return -INFINITY;
  enum { kOtherRoundings = 8 };
  const double error = 2.0 * (shape->dimension + kOtherRoundings) * FLT_EPSILON;
  const double underflow = shape->dimension * (double)FLT_MIN;
  if (shape->metric == GPUANN_METRIC_COSINE) return distance - error;
  if (shape->metric == GPUANN_METRIC_L2) return distance * (1 - error) - sqrt(underflow);

  const float* components = as_floats(shape, query, palloc_array(float, shape->dimension));
  double magnitudes = 0;
  for (int i = 0; i < shape->dimension; ++i) magnitudes += fabsf(components[i]);
  return distance - error * magnitudes * largest_component - underflow;
}
