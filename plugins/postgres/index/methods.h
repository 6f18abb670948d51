/* The callbacks of the access method. PostgreSQL's manual, under "Index Access Method Functions",
 * gives their contracts. */
#ifndef GPUANN_PLUGINS_POSTGRES_INDEX_METHODS_H
#define GPUANN_PLUGINS_POSTGRES_INDEX_METHODS_H

#include "postgres.h"

#include "access/amapi.h"
#include "commands/progress.h"

typedef enum BuildPhase {
  PHASE_WRITING = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1,
  PHASE_TRAINING,
  PHASE_LOADING
} BuildPhase;

bool is_gpuann_index(Relation relation);
bool has_readable_pages(Relation index);

IndexBuildResult* build_index(Relation table, Relation index, struct IndexInfo* info);
void build_empty_index(Relation index);
char* name_build_phase(int64 phase);

IndexBulkDeleteResult* delete_rows(IndexVacuumInfo* vacuum, IndexBulkDeleteResult* result,
                                   IndexBulkDeleteCallback is_dead, void* state);
IndexBulkDeleteResult* finish_vacuum(IndexVacuumInfo* vacuum, IndexBulkDeleteResult* result);

#endif
