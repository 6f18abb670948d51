#include "plugins/postgres/pages/writing.h"

#include "storage/lmgr.h"

#include "plugins/postgres/pages/change.h"

static void begin_turn(Relation index) { LockPage(index, kMetaBlock, ExclusiveLock); }
static void end_turn(Relation index) { UnlockPage(index, kMetaBlock, ExclusiveLock); }

/* Gives the new time. */
static uint64 advance_clock(Change* change, BlockNumber block, SlotPage* ledger) {
  MetaPage* page = change->meta_page;
  if (page->zeros.none_at == page->meta.clock) ++page->zeros.none_at;
  ledger->clock = ++page->meta.clock;
  page->recent[ledger->clock % kRecentChanges] = block;
  return ledger->clock;
}

static BlockNumber add_ledger(Relation index) {
  Change change = begin_change(index);
  Meta* meta = change_meta(&change);
  BlockNumber block;
  SlotPage* ledger = add_page(&change, PAGE_LEDGER, &block);
  ledger->next = meta->first_ledger;
  meta->first_ledger = meta->first_vacant = block;
  finish_change(&change);
  return block;
}

static int find_free_slot(Relation index, const Shape* shape, const SlotPage* ledger) {
  const int capacity = ledger_capacity(shape);
  for (int slot = 0; slot < capacity; ++slot) {
    if (!ItemPointerIsValid(&ledger->slots[slot].tid)) return slot;
  }
  report_damage(index, "A page that is listed as having room is full.");
}

static VectorPage* add_vector_page(Change* change, BlockNumber block, int place) {
  change_meta(change);
  SlotPage* ledger = change_page(change, block, PAGE_LEDGER);
  VectorPage* page = add_page(change, PAGE_VECTORS, &ledger->vector_pages[place]);
  page->ledger = block;
  return page;
}

static void publish_row(Relation index, BlockNumber block, int slot, const ItemPointerData* tid) {
  Change change = begin_change(index);
  Meta* meta = change_meta(&change);
  SlotPage* ledger = change_page(&change, block, PAGE_LEDGER);
  ledger->slots[slot] = (Slot){.clock = advance_clock(&change, block, ledger), .tid = *tid};
  ++meta->rows;
  if ((int)++ledger->rows == ledger_capacity(&meta->shape)) {
    meta->first_vacant = ledger->next_vacant;
  }
  finish_change(&change);
}

/* A vector can span more pages than a WAL record holds. Its slot stays free until the last record,
 * so a crash before that loses no space. */
void insert_row(Relation index, const ItemPointerData* tid, const char* vector) {
  begin_turn(index);
  const Meta meta = read_meta(index);
  const BlockNumber block = meta.first_vacant != kNoPage ? meta.first_vacant : add_ledger(index);
  SlotPage ledger;
  read_ledger(index, block, &ledger);
  const int slot = find_free_slot(index, &meta.shape, &ledger);

  foreach_span(span, &meta.shape, slot) {
    Change change = begin_change(index);
    const BlockNumber existing = ledger.vector_pages[span.page];
    VectorPage* page = existing != kNoPage ? change_page(&change, existing, PAGE_VECTORS)
                                           : add_vector_page(&change, block, span.page);
    memcpy(page->bytes + span.offset, vector + span.done, span.size);
    finish_change(&change);
  }
  publish_row(index, block, slot, tid);
  end_turn(index);
}

void remove_rows(Relation index, BlockNumber block, const int* slots, int count) {
  begin_turn(index);
  Change change = begin_change(index);
  Meta* meta = change_meta(&change);
  SlotPage* ledger = change_page(&change, block, PAGE_LEDGER);
  if ((int)ledger->rows == ledger_capacity(&meta->shape)) {
    ledger->next_vacant = meta->first_vacant;
    meta->first_vacant = block;
  }
  const uint64 now = advance_clock(&change, block, ledger);
  for (int i = 0; i < count; ++i) {
    Slot* slot = &ledger->slots[slots[i]];
    if (slot->clock <= meta->model.clock) --meta->model.rows_left;
    *slot = (Slot){.clock = now};
  }
  ledger->rows -= count;
  meta->rows -= count;
  finish_change(&change);
  end_turn(index);
}
