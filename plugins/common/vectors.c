#include "plugins/common/vectors.h"

#include <float.h>
#include <math.h>

/* Devices round the sum in different ways, and what passes here must pass on all of them. */
static const double kLargestSquaredLength = 0.99 * FLT_MAX;

plugin_vector_fault plugin_check_vector(int32_t metric, const float* vector, int32_t dimension) {
  double squared_length = 0; /* in double, no product of floats overflows or vanishes */
  for (int32_t i = 0; i < dimension; ++i) squared_length += (double)vector[i] * vector[i];

  if (!isfinite(squared_length)) return PLUGIN_VECTOR_NOT_FINITE;
  if (squared_length > kLargestSquaredLength) return PLUGIN_VECTOR_TOO_LONG;
  if (squared_length == 0 && metric == GPUANN_METRIC_COSINE) return PLUGIN_VECTOR_ZERO;
  return PLUGIN_VECTOR_GOOD;
}

const char* plugin_describe_fault(plugin_vector_fault fault) {
  switch (fault) {
    case PLUGIN_VECTOR_NOT_FINITE:
      return "holds NaN or an infinity";
    case PLUGIN_VECTOR_TOO_LONG:
      return "is too large: its squared length overflows float";
    case PLUGIN_VECTOR_ZERO:
      return "is zero, and so has no cosine distance";
    default:
      return "is good";
  }
}
