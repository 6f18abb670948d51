/* What an index's rows are. This is part of the page format and of the protocol. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHAPE_H
#define GPUANN_PLUGINS_POSTGRES_SHAPE_H

#include <stddef.h>

#include "gpuann.h"

typedef struct Shape {
  int32_t dimension;
  int32_t type;   /* GPUANN_TYPE_F32 for vector, GPUANN_TYPE_F16 for halfvec */
  int32_t metric; /* GPUANN_METRIC_* */
} Shape;

static inline size_t vector_bytes(const Shape* shape) {
  return (size_t)shape->dimension * (shape->type == GPUANN_TYPE_F16 ? 2 : 4);
}

/* What a row has in the index's further columns. It is stored and sent up to its last value. */
typedef struct Attributes {
  int64_t nulls; /* bit a is for attribute a */
  int64_t values[GPUANN_MAX_ATTRIBUTES];
} Attributes;

static inline size_t attribute_bytes(int attributes) {
  return attributes > 0 ? sizeof(int64_t) * (1 + attributes) : 0;
}

#endif
