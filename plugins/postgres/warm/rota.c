#include "plugins/postgres/warm/rota.h"

#include "access/xlog.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "plugins/postgres/settings.h"
#include "plugins/postgres/warm/list.h"
#include "plugins/postgres/warm/warmer.h"

static MemoryContext pass_memory; /* NULL until the first pass */
static TimestampTz began_at;
static List* databases; /* that this pass has yet to visit */
static BackgroundWorkerHandle* warmer;

static bool is_pass_due(void) {
  return !pass_memory || GetCurrentTimestamp() - began_at >= settings.warm_seconds * USECS_PER_SEC;
}

static void begin_pass(void) {
  const bool only_outdated = pass_memory && !RecoveryInProgress();
  if (pass_memory) MemoryContextDelete(pass_memory);
  pass_memory = AllocSetContextCreate(TopMemoryContext, "gpuann rota", ALLOCSET_SMALL_SIZES);
  began_at = GetCurrentTimestamp();
  MemoryContext outer = MemoryContextSwitchTo(pass_memory);
  databases = list_databases(only_outdated);
  MemoryContextSwitchTo(outer);
}

void tend_rota(void) {
  pid_t pid;
  if (settings.warm_seconds == 0 ||
      (warmer && GetBackgroundWorkerPid(warmer, &pid) != BGWH_STOPPED))
    return;
  if (warmer) pfree(warmer);
  if (!databases && is_pass_due()) begin_pass();
  warmer = databases ? launch_warmer(linitial_oid(databases), NIL) : NULL;
  if (warmer) databases = list_delete_first(databases);
}
