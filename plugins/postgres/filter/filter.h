/* Conditions on attributes, all of which a row must meet, in the library's form. */
#ifndef GPUANN_PLUGINS_POSTGRES_FILTER_FILTER_H
#define GPUANN_PLUGINS_POSTGRES_FILTER_FILTER_H

#include "postgres.h"

#include "plugins/postgres/shape.h"

/* Of all the sets of one filter. */
enum { kMostMembers = 1 << 20 };

/* It starts as zeros, which every row passes, and grows in the current memory context. */
typedef struct Filter {
  int count;
  gpuann_condition* conditions;
  int member_count;
  int64* members; /* the sets of GPUANN_COMPARE_IN and GPUANN_COMPARE_NOT_IN, each ascending */
} Filter;

void add_condition(Filter* filter, int attribute, int32 comparison, int64 value);

/* Gives false, and adds nothing, if the filter would have too many members. */
bool add_set(Filter* filter, int attribute, int32 comparison, const int64* members, int count);

static inline void pass_nothing(Filter* filter) { add_condition(filter, 0, GPUANN_COMPARE_IN, 0); }

bool passes_filter(const Filter* filter, const Attributes* attributes);

#endif
