/* A build writes the table's vectors to the index, in parallel. Then the leader trains it, as
 * VACUUM would, while the workers log what was written. Last come the codes. */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/paths.h"
#include "storage/barrier.h"
#include "utils/backend_progress.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "plugins/postgres/client/connection.h"
#include "plugins/postgres/filter/attributes.h"
#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/index/row.h"
#include "plugins/postgres/index/training.h"
#include "plugins/postgres/options.h"
#include "plugins/postgres/pages/bulk.h"
#include "plugins/postgres/vector.h"

enum { kBuildKey = 1, kScanKey = 2 }; /* in the parallel context's table of contents */

/* What the leader and its workers share. */
typedef struct Build {
  Oid table;
  Oid index;
  bool is_concurrent;
  bool saw_broken_chain; /* only ever set */
  pg_atomic_uint64 table_rows;
  BulkTotals totals;
  Barrier written;              /* leaves phase 0 when all the rows are */
  pg_atomic_uint64 pages_taken; /* for logging */
} Build;

typedef struct Participant {
  Meta meta;
  BulkWriter vectors;
  BulkWriter blanks;
  MemoryContext row_memory;
} Participant;

static void add_row(Relation index, ItemPointer tid, Datum* values, bool* nulls, bool is_alive,
                    void* state) {
  Participant* self = state;
  MemoryContext outer = MemoryContextSwitchTo(self->row_memory);
  Row row;
  if (form_row(index, &self->meta, tid, values, nulls, &row)) {
    write_row(row.vector ? &self->vectors : &self->blanks, &row);
  }
  MemoryContextSwitchTo(outer);
  MemoryContextReset(self->row_memory);
}

/* With `shared_scan` NULL it reads the whole table. */
static void write_share(Relation table, Relation index, IndexInfo* info, Build* build,
                        ParallelTableScanDesc shared_scan) {
  const Meta meta = read_meta(index);
  Participant self = {
      meta, create_bulk_writer(index, &meta.shape, &build->totals),
      create_bulk_writer(index, NULL, &build->totals),
      AllocSetContextCreate(CurrentMemoryContext, "gpuann row", ALLOCSET_DEFAULT_SIZES)};
  TableScanDesc scan = shared_scan ? table_beginscan_parallel(table, shared_scan) : NULL;
  const double rows =
      table_index_build_scan(table, index, info, true, !IsParallelWorker(), add_row, &self, scan);
  flush_rows(&self.vectors);
  flush_rows(&self.blanks);
  pg_atomic_add_fetch_u64(&build->table_rows, (int64)rows);
  if (info->ii_BrokenHotChain) build->saw_broken_chain = true;
}

PGDLLEXPORT void gpuann_build_worker(dsm_segment* segment, shm_toc* contents);
void gpuann_build_worker(dsm_segment* segment, shm_toc* contents) {
  Build* build = shm_toc_lookup(contents, kBuildKey, false);
  const LOCKMODE table_lock = build->is_concurrent ? ShareUpdateExclusiveLock : ShareLock;
  const LOCKMODE index_lock = build->is_concurrent ? RowExclusiveLock : AccessExclusiveLock;
  Relation table = table_open(build->table, table_lock);
  Relation index = index_open(build->index, index_lock);
  IndexInfo* info = BuildIndexInfo(index);
  info->ii_Concurrent = build->is_concurrent;
  if (BarrierAttach(&build->written) == 0) {
    write_share(table, index, info, build, shm_toc_lookup(contents, kScanKey, false));
    BarrierArriveAndWait(&build->written, WAIT_EVENT_PARALLEL_CREATE_INDEX_SCAN);
  }
  BarrierDetach(&build->written);
  log_written_pages(index, &build->totals, &build->pages_taken);
  index_close(index, index_lock);
  table_close(table, table_lock);
}

static void finish_as_leader(Relation index, Build* build) {
  publish_totals(index, &build->totals);
  train_new_index(index);
  log_written_pages(index, &build->totals, &build->pages_taken);
}

static void build_in_parallel(Relation table, Relation index, IndexInfo* info, Build* build,
                              int workers) {
  Snapshot snapshot =
      info->ii_Concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;
  const Size scan_bytes = table_parallelscan_estimate(table, snapshot);
  EnterParallelMode();
  ParallelContext* context = CreateParallelContext("gpuann", "gpuann_build_worker", workers);
  shm_toc_estimate_chunk(&context->estimator, sizeof(Build));
  shm_toc_estimate_chunk(&context->estimator, scan_bytes);
  shm_toc_estimate_keys(&context->estimator, 2);
  InitializeParallelDSM(context);

  Build* shared = shm_toc_allocate(context->toc, sizeof(Build));
  *shared = *build;
  BarrierInit(&shared->written, 0);
  BarrierAttach(&shared->written);
  shm_toc_insert(context->toc, kBuildKey, shared);
  ParallelTableScanDesc scan = shm_toc_allocate(context->toc, scan_bytes);
  table_parallelscan_initialize(table, scan, snapshot);
  shm_toc_insert(context->toc, kScanKey, scan);

  LaunchParallelWorkers(context);
  ereport(DEBUG1, errmsg_internal("using %d parallel workers", context->nworkers_launched));
  write_share(table, index, info, shared, scan);
  BarrierArriveAndWait(&shared->written, WAIT_EVENT_PARALLEL_CREATE_INDEX_SCAN);
  finish_as_leader(index, shared);
  WaitForParallelWorkersToFinish(context);
  *build = *shared;

  DestroyParallelContext(context);
  ExitParallelMode();
  if (info->ii_Concurrent) UnregisterSnapshot(snapshot);
}

static int64 pages_with_toast(Relation table) {
  int64 pages = RelationGetNumberOfBlocks(table);
  if (OidIsValid(table->rd_rel->reltoastrelid)) {
    Relation toast = table_open(table->rd_rel->reltoastrelid, AccessShareLock);
    pages += RelationGetNumberOfBlocks(toast);
    table_close(toast, AccessShareLock);
  }
  return pages;
}

static bool is_safe_in_workers(const IndexInfo* info) {
  PlannerGlobal global = {.type = T_PlannerGlobal};
  PlannerInfo root = {.type = T_PlannerInfo, .glob = &global};
  return is_parallel_safe(&root, (Node*)info->ii_Expressions) &&
         is_parallel_safe(&root, (Node*)info->ii_Predicate);
}

/* The planner's own number goes by the heap without its TOAST, where long vectors are, and by
 * maintenance_work_mem, which is not needed here. Before PostgreSQL 17 it gives none at all. */
static int choose_workers(Relation table, const IndexInfo* info) {
  if (RelationUsesLocalBuffers(table) || !IsUnderPostmaster || !is_safe_in_workers(info)) return 0;
  const int most = max_parallel_maintenance_workers;
  const int asked = RelationGetParallelWorkers(table, -1);
  if (asked >= 0) return Min(asked, most);
  return pages_with_toast(table) > min_parallel_table_scan_size ? most : 0;
}

IndexBuildResult* build_index(Relation table, Relation index, IndexInfo* info) {
  const Shape shape = shape_of_column(index);
  check_attribute_columns(index);
  check_index_options(index, &shape);
  create_empty_index(index, MAIN_FORKNUM, &shape);

  pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_WRITING);
  Build build = {.table = RelationGetRelid(table),
                 .index = RelationGetRelid(index),
                 .is_concurrent = info->ii_Concurrent};
  pg_atomic_init_u64(&build.table_rows, 0);
  pg_atomic_init_u64(&build.pages_taken, 0);
  const int workers = choose_workers(table, info);
  if (workers > 0) {
    reach_searcher(); /* before the workers take every slot; it gets ready while they write */
    build_in_parallel(table, index, info, &build, workers);
  } else {
    write_share(table, index, info, &build, NULL);
    finish_as_leader(index, &build);
  }
  load_new_index(index, workers);
  if (build.saw_broken_chain) info->ii_BrokenHotChain = true;

  IndexBuildResult* result = palloc_object(IndexBuildResult);
  result->heap_tuples = (double)pg_atomic_read_u64(&build.table_rows);
  result->index_tuples = (double)(build.totals.vectors.rows + build.totals.blanks.rows);
  return result;
}

void build_empty_index(Relation index) {
  const Shape shape = shape_of_column(index);
  create_empty_index(index, INIT_FORKNUM, &shape);
}

char* name_build_phase(int64 phase) {
  switch (phase) {
    case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
      return "initializing";
    case PHASE_WRITING:
      return "writing vectors";
    case PHASE_TRAINING:
      return "training";
    case PHASE_LOADING:
      return "loading";
    default:
      return NULL;
  }
}
