#include "plugins/postgres/pages/codes.h"

#include "miscadmin.h"

#include "plugins/postgres/pages/change.h"

int count_uncoded(const SlotPage* ledger, uint32 model) {
  const uint64 coded_until = ledger->codes.model == model ? ledger->codes.clock : 0;
  int count = 0;
  for (const Slot* slot = ledger->slots; slot < ledger->slots + kLedgerSlots; ++slot) {
    count += slot->clock > coded_until && ItemPointerIsValid(&slot->tid);
  }
  return count;
}

bool has_codes_in_pages(Relation index) {
  MetaPage page;
  read_meta_page(index, &page);
  return is_trained(&page.meta.model) && page.review.models_begun == page.meta.models_begun;
}

void mark_reviewed(Relation index, const Meta* meta) {
  Change change = begin_change(index);
  change_whole_meta_page(&change)->review = (CodeReview){meta->clock, meta->models_begun};
  finish_change(&change);
}

/* Gives the first page of the chain. */
static BlockNumber enter_codes(Relation index, BlockNumber block, uint32 model, uint64 clock) {
  Change change = begin_change(index);
  Codes* codes = &((SlotPage*)change_page(&change, block, PAGE_LEDGER))->codes;
  codes->model = model;
  codes->clock = clock;
  const BlockNumber first_page = codes->first_page;
  finish_change(&change);
  return first_page;
}

/* The pages of the last codes are written over, and the chain grows if they are too few. */
typedef struct Cursor {
  BlockNumber ledger;
  BlockNumber last; /* that was written; kNoPage at first */
  BlockNumber next;
} Cursor;

static CodePage* change_next_page(Change* change, Cursor* cursor) {
  if (cursor->next != kNoPage) {
    CodePage* page = change_page(change, cursor->next, PAGE_CODES);
    if (page->ledger != cursor->ledger) {
      report_damage(change->index, "Two rows claim the same page.");
    }
    *cursor = (Cursor){cursor->ledger, cursor->next, page->next};
    return page;
  }
  change_meta(change);
  BlockNumber* link =
      cursor->last != kNoPage
          ? &((CodePage*)change_page(change, cursor->last, PAGE_CODES))->next
          : &((SlotPage*)change_page(change, cursor->ledger, PAGE_LEDGER))->codes.first_page;
  CodePage* page = add_page(change, PAGE_CODES, link);
  page->ledger = cursor->ledger;
  cursor->last = *link;
  return page;
}

void write_codes(Relation index, BlockNumber block, Codes codes, const char* records,
                 size_t record_bytes, int slots) {
  Cursor cursor = {block, kNoPage, enter_codes(index, block, 0, 0)};
  const size_t size = slots * record_bytes;
  for (size_t done = 0; done < size; done += kCodeRoom) {
    CHECK_FOR_INTERRUPTS();
    Change change = begin_change(index);
    CodePage* page = change_next_page(&change, &cursor);
    page->record_bytes = record_bytes;
    memcpy(page->bytes, records + done, Min(kCodeRoom, size - done));
    finish_change(&change);
  }
  enter_codes(index, block, codes.model, codes.clock);
}

/* Copies what one page has of the records, from byte `*copied` of them on. The page begins at byte
 * `start` of the chain. */
static void copy_from_page(const CodePage* page, size_t start, const int* slots, int count,
                           size_t* copied, char* out) {
  const size_t bytes = page->record_bytes;
  while (*copied < count * bytes) {
    const size_t within = *copied % bytes;
    const size_t offset = slots[*copied / bytes] * bytes + within - start;
    if (offset >= kCodeRoom) return;
    const size_t size = Min(bytes - within, kCodeRoom - offset);
    memcpy(out + *copied, page->bytes + offset, size);
    *copied += size;
  }
}

bool copy_codes(Relation index, BlockNumber block, const Codes* codes, size_t record_bytes,
                const int* slots, int count, BufferAccessStrategy strategy, char* out) {
  BlockNumber next = codes->first_page;
  for (size_t start = 0, copied = 0; copied < count * record_bytes; start += kCodeRoom) {
    if (next == kNoPage || next == P_NEW) return false;
    const Buffer buffer = ReadBufferExtended(index, MAIN_FORKNUM, next, RBM_NORMAL, strategy);
    const CodePage* page = lock_contents(index, buffer, PAGE_CODES);
    const bool suits = page->ledger == block && page->record_bytes == record_bytes;
    if (suits) copy_from_page(page, start, slots, count, &copied, out);
    next = suits ? page->next : kNoPage;
    UnlockReleaseBuffer(buffer);
  }
  return true;
}
