/* How much of a table to read for training. */
#ifndef GPUANN_PLUGINS_COMMON_SAMPLE_H
#define GPUANN_PLUGINS_COMMON_SAMPLE_H

#include <math.h>

#include "gpuann.h"

#define PLUGIN_MOST_SAMPLE_BYTES (UINT64_C(1) << 30)

/* How many of a table's `rows` to train on, for `lists` lists or 0 for
 * the default. It is at most `affordable_rows`, unless training could not do with so few. */
static inline int64_t plugin_sample_rows(int64_t rows, int32_t lists, int64_t affordable_rows) {
  const double most_codewords = 256;
  const double rows_per_centre = 128; /* more add little recall to searches that re-rank */
  const double centres = fmax(most_codewords, lists != 0 ? lists : round(sqrt((double)rows)));
  const double wanted = fmin(rows_per_centre * centres, (double)affordable_rows);
  const double least = fmax(most_codewords, lists);
  return (int64_t)fmin((double)rows, fmax(least, wanted));
}

#endif
