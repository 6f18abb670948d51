/* How ready an index is for a query that is being planned. If another plan is taken for want of
 * that, running it has the index loaded in the background. */
#ifndef GPUANN_PLUGINS_POSTGRES_WARM_READINESS_H
#define GPUANN_PLUGINS_POSTGRES_WARM_READINESS_H

#include "postgres.h"

#include "utils/relcache.h"

typedef enum Readiness {
  READY,
  READY_AS_CODES, /* so an exact search reads the pages */
  NOT_LOADED,
  QUICK_TO_LOAD, /* it is not loaded, but its codes would be before the table had been scanned */
  NOT_SERVED     /* so every search reads the pages */
} Readiness;

void install_readiness_hook(void);

/* The planner has locked the index. This starts nothing, and never waits for the device. */
Readiness judge_readiness(Oid index);

/* It does nothing if this session has just asked for a load. */
void load_in_background(Relation index);

/* For a scan that will load the index itself. */
void withdraw_wish(Oid index);

#endif
