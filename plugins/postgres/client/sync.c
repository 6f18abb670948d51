#include "plugins/postgres/client/sync.h"

#include <unistd.h>

#include "common/int.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "optimizer/paths.h"

#include "plugins/postgres/client/supervisor.h"
#include "plugins/postgres/crew.h"
#include "plugins/postgres/options.h"
#include "plugins/postgres/pages/codes.h"
#include "plugins/postgres/pages/model.h"
#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/scratch.h"
#include "plugins/postgres/server_versions.h"

enum {
  kMostRemovedBytes = 1 << 20,
  kMostHelpers = 7,
  kScanSizesOfHelper = 64, /* a worker takes 32 MB, at the usual min_parallel_index_scan_size */
  kLeastBytesAfterCodes = 32 << 20,
  /* The library adds large batches faster, and a large index can spare their memory. */
  kLeastBatchesOfLoad = 128,
  kMostBatchBytes = 64 << 20
};

static const Reply kDone = {.outcome = OUTCOME_OK};

static int64 loads;

int64 count_loads(void) { return loads; }

/* One pass over the ledgers, which a load shares with parallel workers. */
typedef struct SharedSync {
  Pass pass;
  SyncProgress progress; /* as it began */
  Shape shape;
  uint32 model;
  int batch_bytes;
  /* For each worker, a ledger after which come all those that it has taken and that are not yet
   * applied; or kNoPage. */
  pg_atomic_uint32 unapplied[kMostHelpers];
} SharedSync;

/* Changes on their way. The next batch is read while the search process applies the last. */
typedef struct Sender {
  SharedSync* shared;
  pg_atomic_uint32* unapplied; /* NULL unless it is a worker's */
  BlockNumber batch_start;     /* no ledger of this batch comes before it */
  RowReader plain;
  RowReader coded;
  StringInfoData removed; /* int64 ids */
  bool awaits_reply;
} Sender;

CacheKey cache_key(Relation index, const Meta* meta) {
  const RelFileLocator* file = &index->rd_locator;
  return (CacheKey){meta->build, file->spcOid, file->dbOid, file->relNumber, meta->model.number, 0};
}

/* Rows that have no codes in the pages would be read and encoded twice. */
static bool takes_codes_first(Relation index, const Meta* meta, Purpose purpose) {
  if (purpose == SYNC_SPARE || purpose == SYNC_PREWARM || RelationUsesLocalBuffers(index) ||
      meta->rows * vector_bytes(&meta->shape) < kLeastBytesAfterCodes) {
    return false;
  }
  return has_codes_in_pages(index);
}

static Reply begin_sync(Relation index, const Meta* meta, Purpose purpose) {
  SyncRequest request = {
      .key = cache_key(index, meta),
      .clock = meta->clock,
      .rows = meta->rows,
      .options = library_options(index, meta),
      .shape = meta->shape,
      .purpose = purpose,
      .oid = RelationUsesLocalBuffers(index) ? InvalidOid : RelationGetRelid(index),
      .ledger_slots = kLedgerSlots,
      .table = index->rd_index->indrelid,
      .takes_codes_first = takes_codes_first(index, meta, purpose),
      .prefers_codes = leaves_vectors_in_pages(index)};
  request.options.lists = meta->model.lists;
  if (!is_trained(&meta->model)) request.options.kind = GPUANN_KIND_FLAT;
  strlcpy(request.name, RelationGetRelationName(index), sizeof request.name);
  strlcpy(request.path, MAIN_FILE_PATH(index), sizeof request.path);
  return expect_size(ask(REQUEST_BEGIN_SYNC, PARTS(PART(&request, sizeof request))),
                     sizeof(SyncProgress));
}

static Reply send_model(Relation index, const Model* model) {
  const char* bytes = read_model(index, model);
  if (bytes) {
    return expect_size(ask(REQUEST_SET_MODEL, PARTS(PART(bytes, model->bytes))),
                       sizeof(SyncProgress));
  }
  hang_up(); /* gives up the right to change the cache */
  return (Reply){.outcome = OUTCOME_BEHIND, .body = "the index keeps being trained anew"};
}

static Sender create_sender(Relation index, SharedSync* shared) {
  const SyncProgress* progress = &shared->progress;
  Sender sender = {
      .shared = shared,
      .plain = create_row_reader(index, &shared->shape, progress->clock, progress->goal),
      .coded = create_row_reader(index, &shared->shape, progress->clock, progress->goal)};
  if (progress->form == FORM_CODES) sender.coded.layout.vectors.bytes = 0;
  sender.coded.batch_bytes = shared->batch_bytes;
  initStringInfo(&sender.removed);
  return sender;
}

static void gather_changes(Sender* sender, BlockNumber block, SlotPage* ledger) {
  const uint64 after = sender->plain.after;
  if (ledger->clock <= after) return;
  for (int i = 0; i < kLedgerSlots; ++i) {
    const Slot* slot = &ledger->slots[i];
    if (slot->clock <= after || ItemPointerIsValid(&slot->tid)) continue;
    const int64 id = row_id(block, i);
    appendBinaryStringInfo(&sender->removed, (const char*)&id, sizeof id);
  }
  read_coded_rows(&sender->coded, block, ledger, sender->shared->model,
                  sender->shared->progress.code_bytes);
  read_rows(&sender->plain, block, ledger, kLedgerSlots);
}

static bool is_full(const Sender* sender) {
  return has_full_batch(&sender->plain) || has_full_batch(&sender->coded) ||
         sender->removed.len >= kMostRemovedBytes;
}

/* Gives the reply to the batch before, and sends nothing if that failed. */
static Reply send_batch(Sender* sender, SyncProgress progress) {
  const Reply last = sender->awaits_reply ? receive_reply() : kDone;
  if (last.outcome != OUTCOME_OK) return last;
  const bool is_helper = sender->unapplied != NULL;
  if (is_helper) pg_atomic_exchange_u32(sender->unapplied, sender->batch_start);

  RowReader* plain = &sender->plain;
  RowReader* coded = &sender->coded;
  const Changes changes = {progress, sender->removed.len / (int)sizeof(int64), plain->count,
                           coded->count};
  send_request(is_helper ? REQUEST_HELP_SYNC : REQUEST_APPLY_CHANGES,
               PARTS(PART(&progress.lease, is_helper ? sizeof progress.lease : 0),
                     PART(&changes, sizeof changes), WHOLE(sender->removed), WHOLE(plain->ids),
                     WHOLE(coded->ids), WHOLE(plain->attributes), WHOLE(coded->attributes),
                     WHOLE(plain->vectors), WHOLE(coded->vectors), WHOLE(coded->codes)));
  sender->awaits_reply = true;
  clear_rows(plain);
  clear_rows(coded);
  resetStringInfo(&sender->removed);
  return kDone;
}

/* Leaves out what the leader has taken. */
static SyncProgress progress_of(SharedSync* shared) {
  SyncProgress progress = shared->progress;
  progress.next_ledger = pg_atomic_read_u32(&shared->pass.next_ledger);
  pg_memory_barrier(); /* a worker notes where it is before it takes a ledger */
  for (int i = 0; i < kMostHelpers; ++i) {
    const BlockNumber unapplied = pg_atomic_read_u32(&shared->unapplied[i]);
    progress.next_ledger = Max(progress.next_ledger, unapplied);
  }
  return progress;
}

/* Each batch says how far the pass has come, so that another backend can carry on from there if
 * this one is cancelled. Otherwise a short statement_timeout would never let an index load. */
static Reply send_all_ledgers(Sender* sender) {
  SharedSync* shared = sender->shared;
  SlotPage ledger;
  Reply reply = kDone;
  while (reply.outcome == OUTCOME_OK) {
    const BlockNumber block = take_ledger(&shared->pass, sender->plain.index, &ledger);
    if (block == kNoPage) break;
    gather_changes(sender, block, &ledger);
    if (!is_full(sender)) continue;
    reply = send_batch(sender, progress_of(shared));
    sender->batch_start = ledger.next;
  }
  return reply;
}

static Reply send_last_batch(Sender* sender, SyncProgress progress) {
  const Reply reply = send_batch(sender, progress);
  sender->awaits_reply = false;
  return reply.outcome == OUTCOME_OK ? receive_reply() : reply;
}

/* What a worker fails to have applied is left to the leader. */
static void help_with_load(Relation index, void* shared) {
  if (!find_searcher()) return;
  Sender sender = create_sender(index, shared);
  sender.unapplied = &sender.shared->unapplied[ParallelWorkerNumber];
  sender.batch_start = pg_atomic_read_u32(&sender.shared->pass.next_ledger);
  pg_atomic_exchange_u32(sender.unapplied, sender.batch_start);
  if (send_all_ledgers(&sender).outcome == OUTCOME_OK &&
      send_last_batch(&sender, sender.shared->progress).outcome == OUTCOME_OK) {
    pg_atomic_exchange_u32(sender.unapplied, kNoPage);
  }
}

PGDLLEXPORT void gpuann_load_worker(dsm_segment* segment, shm_toc* contents);
void gpuann_load_worker(dsm_segment* segment, shm_toc* contents) {
  serve_in_crew(contents, help_with_load);
}

static int count_helpers(const Meta* meta) {
  const int64 earned =
      meta->pages / Max(1, (int64)kScanSizesOfHelper * min_parallel_index_scan_size);
  return (int)Min(Min(earned, kMostHelpers), Max(1, sysconf(_SC_NPROCESSORS_ONLN) - 1));
}

/* Leaves the pass at the first ledger that the workers did not see through. */
static Reply load_in_parallel(Sender* sender, int helpers) {
  SharedSync* own = sender->shared;
  Crew crew =
      begin_crew(sender->plain.index, "gpuann_load_worker", helpers, &own->pass, sizeof *own);
  sender->shared = (SharedSync*)crew.shared;
  Reply reply = send_all_ledgers(sender);
  if (reply.outcome == OUTCOME_OK && crew.context) {
    reply = send_batch(sender, progress_of(sender->shared));
  }
  end_crew(&crew);
  sender->shared = own;
  pg_atomic_write_u32(&own->pass.next_ledger, progress_of(own).next_ledger);
  for (int i = 0; i < kMostHelpers; ++i) pg_atomic_write_u32(&own->unapplied[i], kNoPage);
  return reply;
}

static int compare_blocks(const void* a, const void* b) {
  return pg_cmp_u32(*(const BlockNumber*)a, *(const BlockNumber*)b);
}

/* For a cache so little behind that the metapage names every ledger that has changed. */
static Reply send_recent_ledgers(Sender* sender, const MetaPage* now, SyncProgress progress) {
  BlockNumber blocks[kRecentChanges];
  size_t count = 0;
  for (uint64 time = progress.clock + 1; time <= progress.goal; ++time) {
    blocks[count++] = now->recent[time % kRecentChanges];
  }
  qsort(blocks, count, sizeof *blocks, compare_blocks);
  count = qunique(blocks, count, sizeof *blocks, compare_blocks);

  SlotPage ledger;
  Reply reply = kDone;
  for (size_t i = 0; i < count && reply.outcome == OUTCOME_OK; ++i) {
    read_ledger(sender->plain.index, blocks[i], &ledger);
    gather_changes(sender, blocks[i], &ledger);
    if (is_full(sender)) reply = send_batch(sender, progress);
  }
  return reply;
}

/* Finishes the pass that `progress` is in, or makes one up to the present, and updates it. */
static Reply send_changes(Relation index, uint32 model, SyncProgress* progress) {
  MetaPage now;
  read_meta_page(index, &now);
  if (progress->goal == 0) {
    progress->goal = now.meta.clock;
    progress->next_ledger = now.meta.first_ledger;
  }
  SharedSync shared = {.progress = *progress, .shape = now.meta.shape, .model = model};
  const int64 share = (int64)now.meta.pages * BLCKSZ / kLeastBatchesOfLoad;
  shared.batch_bytes = (int)Max(kBatchBytes, Min(share, kMostBatchBytes));
  begin_pass(&shared.pass, index, progress->next_ledger);
  for (int i = 0; i < kMostHelpers; ++i) pg_atomic_init_u32(&shared.unapplied[i], kNoPage);
  Sender sender = create_sender(index, &shared);

  Reply reply = progress->clock == 0 ? load_in_parallel(&sender, count_helpers(&now.meta)) : kDone;
  const bool is_recent = progress->clock > 0 && now.meta.clock - progress->clock <= kRecentChanges;
  if (reply.outcome == OUTCOME_OK) {
    reply = is_recent ? send_recent_ledgers(&sender, &now, *progress) : send_all_ledgers(&sender);
  }
  *progress = (SyncProgress){.clock = progress->goal};
  return reply.outcome == OUTCOME_OK ? send_last_batch(&sender, *progress) : reply;
}

static Reply catch_up(Relation index, const Meta* meta, Purpose purpose, bool* has_loaded) {
  for (;;) {
    Reply reply = begin_sync(index, meta, purpose);
    if (reply.outcome != OUTCOME_OK) return reply;
    SyncProgress progress = *(const SyncProgress*)reply.body;
    if (progress.clock >= meta->clock) return reply;

    *has_loaded |= progress.clock == 0;
    if (progress.form == FORM_NONE) reply = send_model(index, &meta->model);
    if (reply.outcome != OUTCOME_OK) return reply;
    progress = *(const SyncProgress*)reply.body;
    reply = send_changes(index, meta->model.number, &progress);
    if (reply.outcome != OUTCOME_OK || progress.clock >= meta->clock) return reply;
  }
}

Reply sync_cache(Relation index, const Meta* meta, Purpose purpose) {
  MemoryContext outer = begin_scratch("gpuann sync");
  bool has_loaded = false;
  const Reply reply = catch_up(index, meta, purpose, &has_loaded);
  const bool is_news = has_loaded || purpose == SYNC_FOR_LATER; /* which a cold plan asked for */
  if (reply.outcome == OUTCOME_OK ? is_news : reply.outcome == OUTCOME_TOO_LARGE) {
    announce_new_state(MyDatabaseId, index->rd_index->indrelid, RelationGetRelid(index));
  }
  loads += reply.outcome == OUTCOME_OK && has_loaded;
  if (reply.outcome == OUTCOME_DAMAGED) report_damage(index, reply.body);

  const char* reason = reply.outcome == OUTCOME_OK ? NULL : MemoryContextStrdup(outer, reply.body);
  end_scratch(outer);
  return (Reply){.outcome = reply.outcome, .body = reason};
}

typedef struct Load {
  Relation index;
  Purpose purpose;
} Load;

static Reply load_present(void* argument) {
  const Load* load = argument;
  Reply reply = {.outcome = OUTCOME_BEHIND};
  for (int syncs = 0; reply.outcome == OUTCOME_BEHIND && syncs < kMostSyncs; ++syncs) {
    const Meta meta = read_meta(load->index);
    reply = sync_cache(load->index, &meta, load->purpose);
  }
  return reply;
}

Reply load_index(Relation index, Purpose purpose) {
  Load load = {index, purpose};
  const Reply reply = converse_persistently(load_present, &load);
  /* That may have loaded only the codes. */
  return reply.outcome == OUTCOME_OK ? converse_persistently(load_present, &load) : reply;
}
