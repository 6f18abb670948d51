#include "plugins/postgres/pages/bulk.h"

#include "access/xloginsert.h"
#include "commands/progress.h"
#include "storage/bulk_write.h"
#include "storage/lmgr.h"
#include "utils/backend_progress.h"

enum { kFirstTime = 1, kMostPages = 1 + kLedgerPages };

void create_empty_index(Relation index, ForkNumber fork, const Shape* shape) {
  BulkWriteState* bulk = smgr_bulk_start_rel(index, fork);
  BulkWriteBuffer page = smgr_bulk_get_buf(bulk);
  Meta* meta = init_page(page->data, PAGE_META);
  meta->version = kFormatVersion;
  meta->clock = kFirstTime;
  meta->shape = *shape;
  meta->pages = 1;
  if (!pg_strong_random(&meta->build, sizeof meta->build)) {
    elog(ERROR, "could not generate a random number");
  }
  smgr_bulk_write(bulk, kMetaBlock, page, true);
  smgr_bulk_finish(bulk);
}

BulkWriter create_bulk_writer(Relation index, BulkTotals* totals) {
  return (BulkWriter){.index = index,
                      .shape = read_meta(index).shape,
                      .totals = totals,
                      .pages = palloc_aligned((size_t)kMostPages * BLCKSZ, PG_IO_ALIGN_SIZE, 0)};
}

static void* contents_of(BulkWriter* writer, int page) {
  return PageGetContents(writer->pages[page].data);
}

static void begin_page(BulkWriter* writer, PageKind kind) {
  init_page(writer->pages[writer->page_count++].data, kind);
}

void write_row(BulkWriter* writer, const ItemPointerData* tid, const char* vector) {
  if (writer->page_count == 0) begin_page(writer, PAGE_LEDGER);
  Ledger* ledger = contents_of(writer, 0);
  const int slot = (int)ledger->rows++;
  ledger->clock = kFirstTime;
  ledger->slots[slot] = (Slot){.clock = kFirstTime, .tid = *tid};
  foreach_span(span, &writer->shape, slot) {
    if (span.offset == 0) begin_page(writer, PAGE_VECTORS);
    VectorPage* page = contents_of(writer, 1 + span.page);
    memcpy(page->bytes + span.offset, vector + span.done, span.size);
  }
  if (slot + 1 == ledger_capacity(&writer->shape)) flush_rows(writer);
}

/* Extends the file by the writer's pages, and links the ledger to the others. Gives its block. */
static BlockNumber claim_blocks(BulkWriter* writer, Ledger* ledger) {
  Relation index = writer->index;
  BulkTotals* totals = writer->totals;
  LockRelationForExtension(index, ExclusiveLock);
  const BlockNumber block = RelationGetNumberOfBlocks(index);
  smgrzeroextend(RelationGetSmgr(index), MAIN_FORKNUM, block, writer->page_count, false);
  ledger->next = totals->first_ledger;
  totals->first_ledger = block;
  if ((int)ledger->rows < ledger_capacity(&writer->shape)) {
    ledger->next_vacant = totals->first_vacant;
    totals->first_vacant = block;
  }
  totals->rows += ledger->rows;
  UnlockRelationForExtension(index, ExclusiveLock);
  return block;
}

/* The file comes before the WAL, which is safe in an index that is not yet committed: a checkpoint
 * that starts after the record then syncs the write, and recovery from an earlier one replays it.
 */
static void store_pages(BulkWriter* writer, BlockNumber first) {
  Relation index = writer->index;
  const int count = writer->page_count;
  Page pages[kMostPages];
  BlockNumber blocks[kMostPages];
  for (int i = 0; i < count; ++i) {
    pages[i] = writer->pages[i].data;
    blocks[i] = first + i;
    PageSetChecksumInplace(pages[i], blocks[i]);
  }
  for (int done = 0, run = 0; done < count; done += run) {
    const int left_in_segment = RELSEG_SIZE - (int)(blocks[done] % RELSEG_SIZE);
    run = Min(Min(count - done, left_in_segment), PG_IOV_MAX);
    smgrwritev(RelationGetSmgr(index), MAIN_FORKNUM, blocks[done], (const void**)&pages[done], run,
               false);
  }
  if (RelationNeedsWAL(index)) {
    log_newpages(&index->rd_locator, MAIN_FORKNUM, count, blocks, pages, true);
  }
}

void flush_rows(BulkWriter* writer) {
  if (writer->page_count == 0) return;
  Ledger* ledger = contents_of(writer, 0);
  const BlockNumber block = claim_blocks(writer, ledger);
  for (int i = 1; i < writer->page_count; ++i) {
    ledger->vector_pages[i - 1] = block + i;
    ((VectorPage*)contents_of(writer, i))->ledger = block;
  }
  store_pages(writer, block);
  pgstat_progress_parallel_incr_param(PROGRESS_CREATEIDX_TUPLES_DONE, ledger->rows);
  writer->page_count = 0;
}

void publish_totals(Relation index, const BulkTotals* totals) {
  const BlockNumber pages = RelationGetNumberOfBlocks(index);
  Change change = begin_change(index);
  Meta* meta = change_meta(&change);
  meta->pages = pages;
  meta->rows = totals->rows;
  meta->first_ledger = totals->first_ledger;
  meta->first_vacant = totals->first_vacant;
  finish_change(&change);
}
