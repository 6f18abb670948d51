/* Memory for the length of one piece of work. An error frees it with its parent. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCRATCH_H
#define GPUANN_PLUGINS_POSTGRES_SCRATCH_H

#include "postgres.h"

#include "utils/memutils.h"

/* Makes a new context the current one, and gives the one that was. `name` is a literal. */
#define begin_scratch(name) \
  MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, name, ALLOCSET_DEFAULT_SIZES))

static inline void empty_scratch(void) { MemoryContextReset(CurrentMemoryContext); }

static inline void end_scratch(MemoryContext outer) {
  MemoryContextDelete(MemoryContextSwitchTo(outer));
}

#endif
