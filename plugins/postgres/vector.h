/* pgvector's values, and distances between them. */
#ifndef GPUANN_PLUGINS_POSTGRES_VECTOR_H
#define GPUANN_PLUGINS_POSTGRES_VECTOR_H

#include "postgres.h"

#include "utils/relcache.h"

#include "plugins/postgres/shape.h"

enum { kMostDimensions = 16000 };

/* The GPUANN_METRIC_* that an operator family orders `type` by, or 0. */
int32 metric_of_family(Oid family, Oid type);

/* Works the shape out from the catalogs, and refuses a column that has none. */
Shape shape_of_column(Relation index);

/* The components of a vector or halfvec, or NULL if it has no distances, being zero under cosine.
 * They may lie in `value` or in new memory. A vector that the index cannot take is an error. */
const char* components_of(const Shape* shape, Datum value);

/* The components as floats: themselves, or converted into `room`. */
const float* as_floats(const Shape* shape, const char* components, float* room);

/* What the index's operator gives. */
double distance_between(const Shape* shape, const float* a, const float* b);

#endif
