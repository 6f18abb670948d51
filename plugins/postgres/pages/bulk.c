#include "plugins/postgres/pages/bulk.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/backend_progress.h"

#include "plugins/postgres/pages/change.h"

enum { kFirstTime = 1, kMostPages = 1 + kLedgerPages, kPagesOfRecord = XLR_MAX_BLOCK_ID };

static PGIOAlignedBlock* allocate_pages(size_t count) {
  return palloc_aligned(count * BLCKSZ, PG_IO_ALIGN_SIZE, 0);
}

void create_empty_index(Relation index, ForkNumber fork, const Shape* shape, uint32 version) {
  PGIOAlignedBlock* page = allocate_pages(1);
  MetaPage* contents = init_page(page->data, PAGE_META);
  contents->zeros.none_at = kFirstTime;
  Meta* meta = &contents->meta;
  meta->version = version;
  meta->clock = kFirstTime;
  meta->shape = *shape;
  meta->pages = 1;
  if (!pg_strong_random(&meta->build, sizeof meta->build)) {
    elog(ERROR, "could not generate a random number");
  }
  write_first_page(index, fork, page->data);
}

BulkWriter create_bulk_writer(Relation index, const Shape* shape, BulkTotals* totals) {
  return (BulkWriter){.index = index,
                      .layout = layout_of(index, shape),
                      .totals = totals,
                      .chain = shape ? &totals->vectors : &totals->blanks,
                      .pages = allocate_pages(shape ? kMostPages : 1 + kAttributePages)};
}

static void* contents_of(BulkWriter* writer, int page) {
  return PageGetContents(writer->pages[page].data);
}

static BlockNumber begin_page(BulkWriter* writer, PageKind kind) {
  init_page(writer->pages[writer->page_count].data, kind);
  return writer->page_count++;
}

static void gather_record(BulkWriter* writer, const Run* run, int slot, const void* record) {
  SlotPage* ledger = contents_of(writer, 0);
  foreach_span(span, run, slot) {
    if (span.offset == 0) ledger->pages[span.page] = begin_page(writer, run->kind);
    RecordPage* page = contents_of(writer, (int)ledger->pages[span.page]);
    memcpy(page->bytes + span.offset, (const char*)record + span.done, span.size);
  }
}

void write_row(BulkWriter* writer, const Row* row) {
  if (writer->page_count == 0) begin_page(writer, PAGE_LEDGER);
  SlotPage* ledger = contents_of(writer, 0);
  const int slot = (int)ledger->rows++;
  ledger->clock = kFirstTime;
  ledger->slots[slot] = (Slot){.clock = kFirstTime, .tid = row->tid};
  gather_record(writer, &writer->layout.vectors, slot, row->vector);
  gather_record(writer, &writer->layout.attributes, slot, &row->attributes);
  if (slot + 1 == writer->layout.capacity) flush_rows(writer);
}

/* Extends the file by the writer's pages, and links the ledger to the others. Gives its block. */
static BlockNumber claim_blocks(BulkWriter* writer, SlotPage* ledger) {
  Relation index = writer->index;
  BulkChain* chain = writer->chain;
  LockRelationForExtension(index, ExclusiveLock);
  const BlockNumber block = RelationGetNumberOfBlocks(index);
  smgrzeroextend(RelationGetSmgr(index), MAIN_FORKNUM, block, writer->page_count, false);
  ledger->next = chain->first_ledger;
  chain->first_ledger = block;
  if ((int)ledger->rows < writer->layout.capacity) {
    ledger->next_vacant = chain->first_vacant;
    chain->first_vacant = block;
  }
  chain->rows += ledger->rows;
  writer->totals->end = block + writer->page_count;
  UnlockRelationForExtension(index, ExclusiveLock);
  return block;
}

/* How many of `count` pages from `first` one read or write can take. */
static int run_length(BlockNumber first, BlockNumber count) {
  return (int)Min(Min(count, RELSEG_SIZE - first % RELSEG_SIZE), PG_IOV_MAX);
}

/* A backup takes a page with an old LSN to be unchanged, and a torn one to be damaged. This LSN is
 * no later than the page's record, so a checkpoint after that still makes a change log it whole. */
static XLogRecPtr lsn_of_new_pages(Relation index) {
  return RelationNeedsWAL(index) ? GetXLogInsertRecPtr() : InvalidXLogRecPtr;
}

static void store_pages(BulkWriter* writer, BlockNumber first) {
  const int count = writer->page_count;
  const XLogRecPtr lsn = lsn_of_new_pages(writer->index);
  const void* pages[kMostPages];
  for (int i = 0; i < count; ++i) {
    PageSetLSN(writer->pages[i].data, lsn);
    PageSetChecksumInplace(writer->pages[i].data, first + i);
    pages[i] = writer->pages[i].data;
  }
  for (int done = 0, run = 0; done < count; done += run) {
    run = run_length(first + done, count - done);
    smgrwritev(RelationGetSmgr(writer->index), MAIN_FORKNUM, first + done, &pages[done], run,
               false);
  }
}

void flush_rows(BulkWriter* writer) {
  if (writer->page_count == 0) return;
  SlotPage* ledger = contents_of(writer, 0);
  const BlockNumber block = claim_blocks(writer, ledger);
  for (BlockNumber* link = ledger->pages; link < ledger->pages + kLedgerPages; ++link) {
    if (*link == kNoPage) continue;
    ((RecordPage*)contents_of(writer, (int)*link))->ledger = block;
    *link += block;
  }
  store_pages(writer, block);
  pgstat_progress_parallel_incr_param(PROGRESS_CREATEIDX_TUPLES_DONE, ledger->rows);
  writer->page_count = 0;
}

void publish_totals(Relation index, const BulkTotals* totals) {
  Change change = begin_change(index);
  Meta* meta = change_meta(&change);
  meta->pages = Max(meta->pages, totals->end);
  meta->rows = totals->vectors.rows;
  meta->first_ledger = totals->vectors.first_ledger;
  meta->first_vacant = totals->vectors.first_vacant;
  const BulkChain* blanks = &totals->blanks;
  change.meta_page->blanks = (Blanks){blanks->first_ledger, blanks->first_vacant, blanks->rows};
  finish_change(&change);
}

static void log_pages(Relation index, BlockNumber first, int count, PGIOAlignedBlock* room) {
  Page pages[kPagesOfRecord];
  BlockNumber blocks[kPagesOfRecord];
  for (int i = 0; i < count; ++i) {
    pages[i] = room[i].data;
    blocks[i] = first + i;
  }
  for (int done = 0, run = 0; done < count; done += run) {
    run = run_length(first + done, count - done);
    smgrreadv(RelationGetSmgr(index), MAIN_FORKNUM, first + done, (void**)&pages[done], run);
  }
  log_newpages(&index->rd_locator, MAIN_FORKNUM, count, blocks, pages, true);
}

void log_written_pages(Relation index, const BulkTotals* totals, pg_atomic_uint64* taken) {
  if (!RelationNeedsWAL(index)) return;
  PGIOAlignedBlock* room = allocate_pages(kPagesOfRecord);
  for (;;) {
    CHECK_FOR_INTERRUPTS();
    const uint64 first = kMetaBlock + 1 + pg_atomic_fetch_add_u64(taken, kPagesOfRecord);
    if (first >= totals->end) break;
    log_pages(index, (BlockNumber)first, (int)Min(kPagesOfRecord, totals->end - first), room);
  }
  pfree(room);
}
