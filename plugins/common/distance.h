/* Distances as SQL shows them. */
#ifndef GPUANN_PLUGINS_COMMON_DISTANCE_H
#define GPUANN_PLUGINS_COMMON_DISTANCE_H

#include <math.h>

#include "gpuann.h"

/* Turns what a search under a GPUANN_METRIC_* gave into what pgvector and sqlite-vec give: L2 is
 * not squared, and the inner product is negated, so that every metric ascends. */
static inline double plugin_distance(int32_t metric, float found) {
  if (metric == GPUANN_METRIC_L2) return sqrt((double)found);
  if (metric == GPUANN_METRIC_INNER_PRODUCT) return 0.0 - found; /* never -0 */
  return found;
}

#endif
