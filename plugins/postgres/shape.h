/* What an index's vectors are. This is part of the page format and of the protocol. */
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

#endif
