#include "plugins/postgres/pages/writing.h"

#include "storage/lmgr.h"

#include "plugins/postgres/pages/change.h"
#include "plugins/postgres/pages/patch.h"

/* This bars only the sessions of release 1.0, which lock no ledger, and take this one exclusively.
 */
static void begin_writing(Relation index) { LockPage(index, kMetaBlock, RowExclusiveLock); }
static void end_writing(Relation index) { UnlockPage(index, kMetaBlock, RowExclusiveLock); }

/* Gives the new time. */
static uint64 advance_clock(MetaPage* page, BlockNumber block, SlotPage* ledger) {
  ledger->clock = ++page->meta.clock;
  page->recent[ledger->clock % kRecentChanges] = block;
  return ledger->clock;
}

/* The fields of the metapage for one of the two chains of ledgers. */
typedef struct Chain {
  BlockNumber* first_ledger;
  BlockNumber* first_vacant;
  int64* rows;
} Chain;

static bool is_for_blanks(const Layout* layout) { return layout->vectors.bytes == 0; }

static Chain chain_in(MetaPage* page, const Layout* layout) {
  Meta* meta = &page->meta;
  Blanks* blanks = &page->blanks;
  return is_for_blanks(layout)
             ? (Chain){&blanks->first_ledger, &blanks->first_vacant, &blanks->rows}
             : (Chain){&meta->first_ledger, &meta->first_vacant, &meta->rows};
}

static Chain change_chain(Change* change, const Layout* layout) {
  change_meta(change);
  return chain_in(change->meta_page, layout);
}

static void add_ledger(Relation index, const Layout* layout) {
  Change change = begin_change(index);
  const Chain chain = change_chain(&change, layout);
  BlockNumber block;
  SlotPage* ledger = add_page(&change, PAGE_LEDGER, &block);
  ledger->next = *chain.first_ledger;
  ledger->next_vacant = *chain.first_vacant;
  *chain.first_ledger = *chain.first_vacant = block;
  finish_change(&change);
}

/* The caller's lock on the metapage keeps the list of vacant ledgers as it is. `steps` counts down
 * from the index's pages. */
static BlockNumber next_vacant(Relation index, BlockNumber block, BlockNumber* steps) {
  if ((*steps)-- == 0) report_damage(index, "The pages that have room are linked in a circle.");
  Buffer buffer;
  const BlockNumber next =
      ((const SlotPage*)read_page(index, block, PAGE_LEDGER, &buffer))->next_vacant;
  UnlockReleaseBuffer(buffer);
  return next;
}

/* Locks the first vacant ledger that no other writer has, and adds one if there is none. */
static BlockNumber claim_ledger(Relation index, const Layout* layout) {
  for (;;) {
    Buffer buffer;
    const MetaPage* page = read_page(index, kMetaBlock, PAGE_META, &buffer);
    BlockNumber block = is_for_blanks(layout) ? page->blanks.first_vacant : page->meta.first_vacant;
    BlockNumber steps = page->meta.pages;
    while (block != kNoPage && !ConditionalLockPage(index, block, ExclusiveLock)) {
      block = next_vacant(index, block, &steps);
    }
    UnlockReleaseBuffer(buffer);
    if (block != kNoPage) return block;
    add_ledger(index, layout);
  }
}

/* The link that leads to a vacant ledger, which is part of the change already. */
static BlockNumber* change_link_to(Change* change, const Chain* chain, BlockNumber target) {
  BlockNumber previous = kNoPage;
  BlockNumber steps = change->meta_page->meta.pages;
  for (BlockNumber block = *chain->first_vacant; block != target;
       block = next_vacant(change->index, block, &steps)) {
    if (block == kNoPage) report_damage(change->index, "A page that has room is not listed.");
    previous = block;
  }
  if (previous == kNoPage) return chain->first_vacant;
  return &((SlotPage*)change_page(change, previous, PAGE_LEDGER))->next_vacant;
}

/* The slot that a row is being written to. */
typedef struct Place {
  Relation index;
  Layout layout;
  BlockNumber block;
  SlotPage ledger;
  int slot;
} Place;

/* A writer keeps to its last ledger while that has room, and so needs no look at the metapage. */
static bool reclaim_ledger(Place* place) {
  place->block = RelationGetTargetBlock(place->index);
  if (is_for_blanks(&place->layout) || !BlockNumberIsValid(place->block) ||
      !ConditionalLockPage(place->index, place->block, ExclusiveLock)) {
    return false;
  }
  read_ledger(place->index, place->block, &place->ledger);
  if ((int)place->ledger.rows < place->layout.capacity) return true;
  UnlockPage(place->index, place->block, ExclusiveLock);
  return false;
}

static int find_free_slot(const Place* place) {
  for (int slot = 0; slot < place->layout.capacity; ++slot) {
    if (!ItemPointerIsValid(&place->ledger.slots[slot].tid)) return slot;
  }
  report_damage(place->index, "A page that is listed as having room is full.");
}

/* Writers take turns to lengthen the file, so that is done a few pages at a time, unless the index
 * is small. */
static void make_room_for_pages(Relation index, BlockNumber in_use) {
  enum { kPagesInUsePerSpare = 64, kMostSpare = 64, kLeastSpare = 8 };
  const int spare = (int)Min(in_use / kPagesInUsePerSpare, kMostSpare);
  if (spare < kLeastSpare || RelationGetNumberOfBlocks(index) >= in_use + spare / 2 ||
      !ConditionalLockRelationForExtension(index, ExclusiveLock)) {
    return;
  }
  const BlockNumber blocks = RelationGetNumberOfBlocks(index);
  if (blocks < in_use + spare) {
    smgrzeroextend(RelationGetSmgr(index), MAIN_FORKNUM, blocks, (int)(in_use + spare - blocks),
                   false);
  }
  UnlockRelationForExtension(index, ExclusiveLock);
}

/* Links the ledger to a new block. Getting a buffer for that may mean writing another, which is not
 * to be done with the metapage locked. */
static BlockNumber reserve_page(const Place* place, int number) {
  Patch patch = {.index = place->index};
  Meta* meta = &((MetaPage*)patch_page(&patch, kMetaBlock, PAGE_META))->meta;
  BlockNumber* link = &((SlotPage*)patch_page(&patch, place->block, PAGE_LEDGER))->pages[number];
  begin_patching();
  const BlockNumber block = *link = meta->pages++;
  note_patched(&patch, &meta->pages, sizeof meta->pages);
  note_patched(&patch, link, sizeof *link);
  finish_patch(&patch);
  make_room_for_pages(place->index, block);
  return block;
}

static PageHeader header_of(RecordPage* page) {
  return (PageHeader)((char*)page - kPageHeaderBytes);
}

/* The page's room is left out of its image in the WAL, until write_span claims it. A writer that
 * failed may have left the block reserved. */
static BlockNumber begin_record_page(const Place* place, PageKind kind, int number) {
  BlockNumber block = place->ledger.pages[number];
  if (block == kNoPage) {
    block = reserve_page(place, number);
  } else if (block <= place->block || block >= read_meta(place->index).pages) {
    report_damage(place->index, "A page links to an impossible one.");
  }
  Change change = begin_change(place->index);
  RecordPage* page = renew_page(&change, block, kind);
  page->ledger = place->block;
  header_of(page)->pd_lower = kPageHeaderBytes + offsetof(RecordPage, bytes);
  finish_change(&change);
  return block;
}

static void write_span(Relation index, BlockNumber block, PageKind kind, Span span,
                       const char* bytes) {
  Patch patch = {.index = index};
  RecordPage* page = patch_page(&patch, block, kind);
  LocationIndex* end_of_data = &header_of(page)->pd_lower;
  begin_patching();
  *end_of_data = BLCKSZ;
  note_patched(&patch, end_of_data, sizeof *end_of_data);
  note_patched(&patch, memcpy(page->bytes + span.offset, bytes, span.size), span.size);
  finish_patch(&patch);
}

static void write_record(const Place* place, const Run* run, const void* record) {
  foreach_span(span, run, place->slot) {
    /* Slots come into use in order, so no row has been on a page that such a one begins. */
    const bool is_new = span.offset == 0 && place->ledger.slots[place->slot].clock == 0;
    const BlockNumber block =
        is_new ? begin_record_page(place, run->kind, span.page) : place->ledger.pages[span.page];
    write_span(place->index, block, run->kind, span, (const char*)record + span.done);
  }
}

static void fill_slot(const Place* place, MetaPage* page, SlotPage* ledger, ItemPointerData tid) {
  const uint64 now =
      is_for_blanks(&place->layout) ? ++ledger->clock : advance_clock(page, place->block, ledger);
  ledger->slots[place->slot] = (Slot){.clock = now, .tid = tid};
  ++*chain_in(page, &place->layout).rows;
  ++ledger->rows;
}

/* It does nothing, and gives false, if the row would fill its ledger. */
static bool publish_by_patch(const Place* place, ItemPointerData tid) {
  Patch patch = {.index = place->index};
  MetaPage* page = patch_page(&patch, kMetaBlock, PAGE_META);
  SlotPage* ledger = patch_page(&patch, place->block, PAGE_LEDGER);
  if ((int)ledger->rows + 1 >= place->layout.capacity) {
    drop_patch(&patch);
    return false;
  }
  begin_patching();
  fill_slot(place, page, ledger, tid);
  note_patched(&patch, &page->meta, offsetof(Meta, shape));
  note_patched(&patch, &page->recent[page->meta.clock % kRecentChanges], sizeof(BlockNumber));
  note_patched(&patch, &page->blanks, sizeof page->blanks);
  note_patched(&patch, ledger, offsetof(SlotPage, next));
  note_patched(&patch, &ledger->slots[place->slot], sizeof(Slot));
  finish_patch(&patch);
  return true;
}

static void publish_row(const Place* place, ItemPointerData tid) {
  if (publish_by_patch(place, tid)) return;
  Change change = begin_change(place->index);
  const Chain chain = change_chain(&change, &place->layout);
  SlotPage* ledger = change_page(&change, place->block, PAGE_LEDGER);
  fill_slot(place, change.meta_page, ledger, tid);
  if ((int)ledger->rows == place->layout.capacity) {
    *change_link_to(&change, &chain, place->block) = ledger->next_vacant;
  }
  finish_change(&change);
}

/* A vector can span more pages than a WAL record holds. Its slot stays free until the last record,
 * so a crash before that loses no space. */
void insert_row(Relation index, const Shape* shape, const Row* row) {
  begin_writing(index);
  Place place = {.index = index, .layout = layout_of(index, row->vector ? shape : NULL)};
  if (!reclaim_ledger(&place)) {
    place.block = claim_ledger(index, &place.layout);
    read_ledger(index, place.block, &place.ledger);
    if (row->vector) RelationSetTargetBlock(index, place.block);
  }
  place.slot = find_free_slot(&place);

  write_record(&place, &place.layout.vectors, row->vector);
  write_record(&place, &place.layout.attributes, &row->attributes);
  publish_row(&place, row->tid);
  UnlockPage(index, place.block, ExclusiveLock);
  end_writing(index);
}

void remove_rows(Relation index, const Shape* shape, BlockNumber block, const int* slots,
                 int count) {
  const Layout layout = layout_of(index, shape);
  begin_writing(index);
  Change change = begin_change(index);
  const Chain chain = change_chain(&change, &layout);
  Model* model = &change.meta_page->meta.model;
  SlotPage* ledger = change_page(&change, block, PAGE_LEDGER);
  if ((int)ledger->rows == layout.capacity) {
    ledger->next_vacant = *chain.first_vacant;
    *chain.first_vacant = block;
  }
  const uint64 now = shape ? advance_clock(change.meta_page, block, ledger) : ++ledger->clock;
  for (int i = 0; i < count; ++i) {
    Slot* slot = &ledger->slots[slots[i]];
    if (shape && slot->clock <= model->clock) --model->rows_left;
    *slot = (Slot){.clock = now};
  }
  ledger->rows -= count;
  *chain.rows -= count;
  finish_change(&change);
  end_writing(index);
}
