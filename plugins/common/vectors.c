#include "plugins/common/vectors.h"

#include <float.h>
#include <math.h>

/* Devices round the sum in different ways, and what passes here must pass on all of them. */
static const double kLargestSquaredLength = 0.99 * FLT_MAX;

/* In double, no product of floats overflows or vanishes. Separate sums run side by side. */
static double square_length(const float* vector, int32_t dimension) {
  double sums[4] = {0};
  int32_t i = 0;
  for (; i + 4 <= dimension; i += 4) {
    for (int32_t j = 0; j < 4; ++j) sums[j] += (double)vector[i + j] * vector[i + j];
  }
  for (; i < dimension; ++i) sums[0] += (double)vector[i] * vector[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

plugin_vector_fault plugin_check_vector(int32_t metric, const float* vector, int32_t dimension) {
  const double squared_length = square_length(vector, dimension);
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

void plugin_to_stored_form(int32_t metric, float* vector, int32_t dimension) {
  if (metric != GPUANN_METRIC_COSINE) return;
  const double factor = 1 / sqrt(square_length(vector, dimension));
  for (int32_t i = 0; i < dimension; ++i) vector[i] = (float)(vector[i] * factor);
}
