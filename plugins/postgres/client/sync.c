#include "plugins/postgres/client/sync.h"

#include "common/int.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "storage/sinval.h"

#include "plugins/postgres/options.h"
#include "plugins/postgres/pages/model.h"
#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/scratch.h"
#include "plugins/postgres/server_versions.h"

enum { kMostRemovedBytes = 1 << 20 };

static const Reply kDone = {.outcome = OUTCOME_OK};

static int64 loads;

int64 count_loads(void) { return loads; }

/* Changes on their way. The next batch is read while the search process applies the last. */
typedef struct Sender {
  RowReader plain;
  RowReader coded;
  uint32 model;
  size_t code_bytes;
  StringInfoData removed; /* int64 ids */
  bool awaits_reply;
} Sender;

CacheKey cache_key(Relation index, const Meta* meta) {
  const RelFileLocator* file = &index->rd_locator;
  return (CacheKey){meta->build, file->spcOid, file->dbOid, file->relNumber, meta->model.number};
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

static void gather_changes(Sender* sender, BlockNumber block, SlotPage* ledger) {
  const uint64 after = sender->plain.after;
  if (ledger->clock <= after) return;
  for (int i = 0; i < kLedgerSlots; ++i) {
    const Slot* slot = &ledger->slots[i];
    if (slot->clock <= after || ItemPointerIsValid(&slot->tid)) continue;
    const int64 id = row_id(block, i);
    appendBinaryStringInfo(&sender->removed, (const char*)&id, sizeof id);
  }
  read_coded_rows(&sender->coded, block, ledger, sender->model, sender->code_bytes);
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

  RowReader* plain = &sender->plain;
  RowReader* coded = &sender->coded;
  const Changes changes = {progress, sender->removed.len / (int)sizeof(int64), plain->count,
                           coded->count};
  send_request(REQUEST_APPLY_CHANGES,
               PARTS(PART(&changes, sizeof changes), WHOLE(sender->removed), WHOLE(plain->ids),
                     WHOLE(coded->ids), WHOLE(plain->attributes), WHOLE(coded->attributes),
                     WHOLE(plain->vectors), WHOLE(coded->vectors), WHOLE(coded->codes)));
  sender->awaits_reply = true;
  clear_rows(plain);
  clear_rows(coded);
  resetStringInfo(&sender->removed);
  return kDone;
}

/* Each batch says how far the pass has come, so that another backend can carry on from there if
 * this one is cancelled. Otherwise a short statement_timeout would never let an index load. */
static Reply send_all_ledgers(Sender* sender, SyncProgress progress) {
  SlotPage ledger;
  Reply reply = kDone;
  while (progress.next_ledger != kNoPage && reply.outcome == OUTCOME_OK) {
    read_ledger(sender->plain.index, progress.next_ledger, &ledger);
    gather_changes(sender, progress.next_ledger, &ledger);
    progress.next_ledger = ledger.next;
    if (is_full(sender)) reply = send_batch(sender, progress);
  }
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
  const Shape* shape = &now.meta.shape;
  Sender sender = {.plain = create_row_reader(index, shape, progress->clock, progress->goal),
                   .coded = create_row_reader(index, shape, progress->clock, progress->goal),
                   .model = model,
                   .code_bytes = progress->code_bytes};
  if (progress->form == FORM_CODES) sender.coded.layout.vectors.bytes = 0;
  initStringInfo(&sender.removed);

  const bool is_recent = progress->clock > 0 && now.meta.clock - progress->clock <= kRecentChanges;
  Reply reply = is_recent ? send_recent_ledgers(&sender, &now, *progress)
                          : send_all_ledgers(&sender, *progress);
  *progress = (SyncProgress){.clock = progress->goal};
  if (reply.outcome == OUTCOME_OK) reply = send_batch(&sender, *progress);
  return reply.outcome == OUTCOME_OK ? receive_reply() : reply;
}

/* Has all sessions plan the table's queries anew, and forget what they knew of the index. The
 * messages need no commit and no WAL. */
static void announce_new_state(Relation index) {
  const SharedInvalidationMessage messages[] = {
      {.rc = {SHAREDINVALRELCACHE_ID, MyDatabaseId, RelationGetRelid(index)}},
      {.rc = {SHAREDINVALRELCACHE_ID, MyDatabaseId, index->rd_index->indrelid}}};
  SendSharedInvalidMessages(messages, lengthof(messages));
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
    announce_new_state(index);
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
  return converse_persistently(load_present, &(Load){index, purpose});
}
