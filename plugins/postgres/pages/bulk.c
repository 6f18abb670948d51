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

void create_empty_index(Relation index, ForkNumber fork, const Shape* shape) {
  PGIOAlignedBlock* page = allocate_pages(1);
  MetaPage* contents = init_page(page->data, PAGE_META);
  Meta* meta = &contents->meta;
  meta->version = kFormatVersion;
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

/* The caller holds the extension lock. Gives the first new block. */
static BlockNumber extend_file(Relation index, int pages) {
  const BlockNumber block = RelationGetNumberOfBlocks(index);
  smgrzeroextend(RelationGetSmgr(index), MAIN_FORKNUM, block, pages, false);
  return block;
}

/* Extends the file by the writer's pages, and links the ledger to the others. Gives its block. */
static BlockNumber claim_blocks(BulkWriter* writer, SlotPage* ledger) {
  Relation index = writer->index;
  BulkChain* chain = writer->chain;
  LockRelationForExtension(index, ExclusiveLock);
  const BlockNumber block = extend_file(index, writer->page_count);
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

static void store_pages(Relation index, PGIOAlignedBlock* pages, int count, BlockNumber first) {
  const XLogRecPtr lsn = lsn_of_new_pages(index);
  for (int done = 0, run = 0; done < count; done += run) {
    run = run_length(first + done, count - done);
    const void* pieces[PG_IOV_MAX];
    for (int i = 0; i < run; ++i) {
      Page page = pages[done + i].data;
      PageSetLSN(page, lsn);
      PageSetChecksumInplace(page, first + done + i);
      pieces[i] = page;
    }
    smgrwritev(RelationGetSmgr(index), MAIN_FORKNUM, first + done, pieces, run, false);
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
  store_pages(writer->index, writer->pages, writer->page_count, block);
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

static void log_pages(Relation index, PGIOAlignedBlock* pages, int count, BlockNumber first) {
  for (int i = 0; i < count; i += kPagesOfRecord) {
    Page pieces[kPagesOfRecord];
    BlockNumber blocks[kPagesOfRecord];
    const int run = Min(kPagesOfRecord, count - i);
    for (int j = 0; j < run; ++j) {
      pieces[j] = pages[i + j].data;
      blocks[j] = first + i + j;
    }
    log_newpages(&index->rd_locator, MAIN_FORKNUM, run, blocks, pieces, true);
  }
}

static void fetch_pages(Relation index, PGIOAlignedBlock* room, int count, BlockNumber first) {
  void* pages[kPagesOfRecord];
  for (int i = 0; i < count; ++i) pages[i] = room[i].data;
  for (int done = 0, run = 0; done < count; done += run) {
    run = run_length(first + done, count - done);
    smgrreadv(RelationGetSmgr(index), MAIN_FORKNUM, first + done, &pages[done], run);
  }
}

void log_written_pages(Relation index, const BulkTotals* totals, pg_atomic_uint64* taken) {
  if (!RelationNeedsWAL(index)) return;
  PGIOAlignedBlock* room = allocate_pages(kPagesOfRecord);
  for (;;) {
    CHECK_FOR_INTERRUPTS();
    const uint64 first = kMetaBlock + 1 + pg_atomic_fetch_add_u64(taken, kPagesOfRecord);
    if (first >= totals->end) break;
    const int count = (int)Min(kPagesOfRecord, totals->end - first);
    fetch_pages(index, room, count, (BlockNumber)first);
    log_pages(index, room, count, (BlockNumber)first);
  }
  pfree(room);
}

void write_first_codes(Relation index, BlockNumber block, Codes codes, const char* records,
                       size_t record_bytes, int slots) {
  const size_t size = slots * record_bytes;
  const int count = (int)((size + kCodeRoom - 1) / kCodeRoom);
  LockRelationForExtension(index, ExclusiveLock);
  codes.first_page = extend_file(index, count);
  UnlockRelationForExtension(index, ExclusiveLock);

  PGIOAlignedBlock* pages = allocate_pages(count);
  for (int i = 0; i < count; ++i) {
    CodePage* page = init_page(pages[i].data, PAGE_CODES);
    page->ledger = block;
    page->next = i + 1 < count ? codes.first_page + i + 1 : kNoPage;
    page->record_bytes = record_bytes;
    const size_t done = (size_t)i * kCodeRoom;
    memcpy(page->bytes, records + done, Min(kCodeRoom, size - done));
  }
  store_pages(index, pages, count, codes.first_page);
  if (RelationNeedsWAL(index)) log_pages(index, pages, count, codes.first_page);
  pfree(pages);

  Change change = begin_change(index);
  Meta* meta = change_meta(&change);
  meta->pages = Max(meta->pages, codes.first_page + count);
  ((SlotPage*)change_page(&change, block, PAGE_LEDGER))->codes = codes;
  finish_change(&change);
}
