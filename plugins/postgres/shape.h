/* What an index's rows are. This is part of the page format and of the protocol. */
#ifndef GPUANN_PLUGINS_POSTGRES_SHAPE_H
#define GPUANN_PLUGINS_POSTGRES_SHAPE_H

#include <stddef.h>
#include <string.h>

#include "gpuann.h"

typedef struct Shape {
  int32_t dimension;
  int32_t type;   /* GPUANN_TYPE_F32 for vector, GPUANN_TYPE_F16 for halfvec */
  int32_t metric; /* GPUANN_METRIC_* */
} Shape;

static inline size_t vector_bytes(const Shape* shape) {
  return (size_t)shape->dimension * (shape->type == GPUANN_TYPE_F16 ? 2 : 4);
}

static inline float half_to_float(uint16_t half) {
  /* Moved into a float's fields, a half is right but for the bias of its exponent. */
  uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7FFF) << 13;
  if ((half & 0x7C00) == 0x7C00) bits |= 0x7F800000; /* infinity or NaN */
  float value;
  memcpy(&value, &bits, sizeof value);
  return value * 0x1p112F;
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
