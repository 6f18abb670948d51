/* pgvector's values, and distances between them. */
#ifndef GPUANN_PLUGINS_POSTGRES_VECTOR_H
#define GPUANN_PLUGINS_POSTGRES_VECTOR_H

#include "postgres.h"

#include "fmgr.h"
#include "utils/relcache.h"

#include "plugins/postgres/shape.h"

enum { kMostDimensions = 16000 };

/* The GPUANN_METRIC_* that an operator family orders `type` by, or 0. */
int32 metric_of_family(Oid family, Oid type);

/* The GPUANN_TYPE_* of its components, or 0 for a type that is not pgvector's. */
int32 element_type_of(Oid type);

/* Works the shape out from the catalogs, and refuses a column that has none. */
Shape shape_of_column(Relation index);

/* The components of a vector or halfvec, or NULL if it has no distances, being zero under cosine.
 * They may lie in `value` or in new memory. A vector that the index cannot take is an error. */
const char* components_of(const Shape* shape, Datum value);

/* Whether the operator's distances from it owe more to underflow than to its direction. */
bool is_tiny(const Shape* shape, const char* components);

/* The index's operator, and its function. */
Oid distance_operator(Relation index);
Oid distance_function(Relation index);

/* A vector or halfvec with these components. */
Datum make_vector(const Shape* shape, const char* components);

/* Measures distances from one query with that function, so that they agree with SQL's to the last
 * bit, and their order is exact. */
typedef struct Ruler {
  FmgrInfo function;
  size_t bytes;
  struct StoredVector* query;
  struct StoredVector* row;
} Ruler;

Ruler create_ruler(Relation index, const Shape* shape, const char* query);
double distance_to(Ruler* ruler, const char* components);

/* The least distance that the operator can give for a row which the library puts at `distance` or
 * beyond. No component of the row exceeds `largest_component` in magnitude; that is infinite if the
 * row may be tiny. */
double least_distance(const Shape* shape, const char* query, float largest_component,
                      double distance);

#endif
