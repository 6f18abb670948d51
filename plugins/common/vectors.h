/* The library's rules for vectors, for hosts that store a row before the library sees it. */
#ifndef GPUANN_PLUGINS_COMMON_VECTORS_H
#define GPUANN_PLUGINS_COMMON_VECTORS_H

#include "gpuann.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum plugin_vector_fault {
  PLUGIN_VECTOR_GOOD = 0,
  PLUGIN_VECTOR_NOT_FINITE = 1,
  PLUGIN_VECTOR_TOO_LONG = 2, /* its squared length overflows float */
  PLUGIN_VECTOR_ZERO = 3      /* only under cosine */
} plugin_vector_fault;

/* Says whether an index under a GPUANN_METRIC_* would refuse the vector, and why. */
plugin_vector_fault plugin_check_vector(int32_t metric, const float* vector, int32_t dimension);

/* A static phrase that follows "the vector", such as "holds NaN or an infinity". */
const char* plugin_describe_fault(plugin_vector_fault fault);

/* Turns a good vector into what an index of float32 vectors stores: under cosine, of length 1. */
void plugin_to_stored_form(int32_t metric, float* vector, int32_t dimension);

#ifdef __cplusplus
}
#endif

#endif
