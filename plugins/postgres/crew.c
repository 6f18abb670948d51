#include "plugins/postgres/crew.h"

#include "access/genam.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

enum { kPassKey = 1 }; /* in the parallel context's table of contents */

void begin_pass(Pass* pass, Relation index, BlockNumber first_ledger) {
  pass->index = RelationGetRelid(index);
  pg_atomic_init_u32(&pass->next_ledger, first_ledger);
}

BlockNumber take_ledger(Pass* pass, Relation index, SlotPage* copy) {
  BlockNumber block = pg_atomic_read_u32(&pass->next_ledger);
  while (block != kNoPage) {
    read_ledger(index, block, copy);
    if (pg_atomic_compare_exchange_u32(&pass->next_ledger, &block, copy->next)) break;
  }
  return block;
}

static bool can_lead(Relation index) {
  return IsUnderPostmaster && !IsParallelWorker() && MyBackendType != B_AUTOVAC_WORKER &&
         !RelationUsesLocalBuffers(index) && (ActiveSnapshotSet() || !IsInParallelMode());
}

Crew begin_crew(Relation index, const char* function, int workers, Pass* pass, size_t size) {
  Crew crew = {.shared = pass, .own = pass, .size = size};
  if (workers <= 0 || !can_lead(index)) return crew;
  crew.has_own_snapshot = !ActiveSnapshotSet();
  if (crew.has_own_snapshot) PushActiveSnapshot(GetTransactionSnapshot());
  EnterParallelMode();
  crew.context = CreateParallelContext("gpuann", function, workers);
  shm_toc_estimate_chunk(&crew.context->estimator, size);
  shm_toc_estimate_keys(&crew.context->estimator, 1);
  InitializeParallelDSM(crew.context);
  crew.shared = memcpy(shm_toc_allocate(crew.context->toc, size), pass, size);
  shm_toc_insert(crew.context->toc, kPassKey, crew.shared);
  LaunchParallelWorkers(crew.context);
  ereport(DEBUG1, errmsg_internal("%s runs in %d parallel workers", function,
                                  crew.context->nworkers_launched));
  return crew;
}

void end_crew(Crew* crew) {
  if (!crew->context) return;
  WaitForParallelWorkersToFinish(crew->context);
  memcpy(crew->own, crew->shared, crew->size);
  DestroyParallelContext(crew->context);
  ExitParallelMode();
  if (crew->has_own_snapshot) PopActiveSnapshot();
}

void serve_in_crew(shm_toc* contents, void (*work)(Relation index, void* shared)) {
  Pass* pass = shm_toc_lookup(contents, kPassKey, false);
  Relation index = index_open(pass->index, AccessShareLock);
  work(index, pass);
  index_close(index, AccessShareLock);
}
