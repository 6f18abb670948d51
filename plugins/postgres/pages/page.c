#include "plugins/postgres/pages/page.h"

#include "miscadmin.h"

#include "plugins/postgres/vector.h"

void report_damage(Relation index, const char* detail) {
  ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
          errmsg("gpuann index \"%s\" is corrupted", RelationGetRelationName(index)),
          errdetail_internal("%s", detail), errhint("REINDEX it."));
}

void* init_page(Page page, PageKind kind) {
  PageInit(page, BLCKSZ, 0);
  /* WAL leaves out whatever lies past pd_lower. */
  ((PageHeader)page)->pd_lower = kind == PAGE_META ? kMetaPageBytes : BLCKSZ;
  uint32* contents = (uint32*)PageGetContents(page);
  *contents = kind;
  return contents;
}

static void check_meta(Relation index, const Meta* meta) {
  if (meta->version > kFormatVersion) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("gpuann index \"%s\" has format version %u, which is newer than version %d of "
                   "this gpuann",
                   RelationGetRelationName(index), meta->version, kFormatVersion),
            errhint("Install a newer gpuann, or REINDEX it."));
  }
  const Shape* shape = &meta->shape;
  const bool has_shape = shape->dimension >= 1 && shape->dimension <= kMostDimensions &&
                         (shape->type == GPUANN_TYPE_F32 || shape->type == GPUANN_TYPE_F16) &&
                         shape->metric >= GPUANN_METRIC_L2 && shape->metric <= GPUANN_METRIC_COSINE;
  const bool has_counts = meta->version >= 1 && meta->clock >= 1 && meta->rows >= 0 &&
                          meta->rows <= (int64)meta->pages * kLedgerSlots &&
                          meta->first_ledger < meta->pages && meta->first_vacant < meta->pages &&
                          meta->model.bytes <= (uint64)meta->pages * kModelRoom;
  if (!has_shape || !has_counts) report_damage(index, "The metapage has an impossible value.");
}

void check_page(Relation index, Buffer buffer, PageKind kind) {
  const BlockNumber block = BufferGetBlockNumber(buffer);
  const void* contents = PageGetContents(BufferGetPage(buffer));
  if (*(const uint32*)contents != kind) {
    report_damage(index, psprintf("Page %u is not of the kind that belongs there.", block));
  }
  if (kind == PAGE_META) check_meta(index, contents);
  if (kind == PAGE_LEDGER && ((const SlotPage*)contents)->next >= block) {
    report_damage(index, psprintf("Page %u links to a later one.", block));
  }
}

Buffer pin_page(Relation index, BlockNumber block) {
  /* ReadBuffer would take this number as a request for a new page. */
  if (block == P_NEW) report_damage(index, "A page links to an impossible one.");
  return ReadBuffer(index, block);
}

const void* lock_contents(Relation index, Buffer buffer, PageKind kind) {
  LockBuffer(buffer, BUFFER_LOCK_SHARE);
  check_page(index, buffer, kind);
  return PageGetContents(BufferGetPage(buffer));
}

const void* read_page(Relation index, BlockNumber block, PageKind kind, Buffer* buffer) {
  *buffer = pin_page(index, block);
  return lock_contents(index, *buffer, kind);
}

static void copy_page(Relation index, BlockNumber block, PageKind kind, void* copy, size_t size) {
  Buffer buffer;
  memcpy(copy, read_page(index, block, kind, &buffer), size);
  UnlockReleaseBuffer(buffer);
}

Meta read_meta(Relation index) {
  Meta copy;
  copy_page(index, kMetaBlock, PAGE_META, &copy, sizeof copy);
  return copy;
}

void read_meta_page(Relation index, MetaPage* copy) {
  copy_page(index, kMetaBlock, PAGE_META, copy, sizeof *copy);
}

Blanks read_blanks(Relation index) {
  Buffer buffer;
  const Blanks blanks = ((const MetaPage*)read_page(index, kMetaBlock, PAGE_META, &buffer))->blanks;
  UnlockReleaseBuffer(buffer);
  return blanks;
}

void read_ledger(Relation index, BlockNumber block, SlotPage* copy) {
  CHECK_FOR_INTERRUPTS();
  copy_page(index, block, PAGE_LEDGER, copy, sizeof *copy);
}
