#include "plugins/postgres/pages/reading.h"

#include "miscadmin.h"
#include "storage/read_stream.h"

enum { kBatchBytes = 8 << 20 };

/* Slots of one ledger, ascending. */
typedef struct Selection {
  BlockNumber block;
  const SlotPage* ledger; /* a copy */
  int count;
  int slots[kLedgerSlots];
} Selection;

typedef struct PageList {
  int count;
  int given; /* to the read stream */
  BlockNumber blocks[kLedgerPages];
} PageList;

RowReader create_row_reader(Relation index, const Shape* shape, uint64 after, uint64 until) {
  RowReader reader = {.index = index,
                      .layout = layout_of(index, shape),
                      .after = after,
                      .until = until,
                      .strategy = GetAccessStrategy(BAS_BULKREAD)};
  initStringInfo(&reader.ids);
  initStringInfo(&reader.attributes);
  initStringInfo(&reader.vectors);
  return reader;
}

static Selection select_rows(const RowReader* reader, BlockNumber block, const SlotPage* ledger,
                             int most) {
  Selection chosen = {.block = block, .ledger = ledger};
  for (int i = 0; i < reader->layout.capacity && chosen.count < most; ++i) {
    const Slot* slot = &ledger->slots[i];
    const bool in_time = slot->clock > reader->after && slot->clock <= reader->until;
    if (in_time && ItemPointerIsValid(&slot->tid)) chosen.slots[chosen.count++] = i;
  }
  return chosen;
}

static PageList list_pages(Relation index, const Selection* chosen, const Run* run) {
  PageList list = {0};
  int last_page = -1;
  for (int i = 0; i < chosen->count; ++i) {
    foreach_span(span, run, chosen->slots[i]) {
      if (span.page == last_page) continue;
      last_page = span.page;
      const BlockNumber block = chosen->ledger->pages[span.page];
      if (!BlockNumberIsValid(block)) report_damage(index, "A row has no page.");
      list.blocks[list.count++] = block;
    }
  }
  return list;
}

static BlockNumber give_next_page(ReadStream* stream, void* pages, void* buffer_data) {
  PageList* list = pages;
  return list->given < list->count ? list->blocks[list->given++] : InvalidBlockNumber;
}

/* Copies their records to the end of `into`, and leaves its length as it is. */
static void copy_records(const RowReader* reader, const Selection* chosen, const Run* run,
                         StringInfo into) {
  PageList list = list_pages(reader->index, chosen, run);
  if (list.count == 0) return;
  enlargeStringInfo(into, chosen->count * (int)run->bytes);
  char* out = into->data + into->len;
  ReadStream* stream = read_stream_begin_relation(READ_STREAM_FULL, reader->strategy, reader->index,
                                                  MAIN_FORKNUM, give_next_page, &list, 0);
  Buffer buffer = InvalidBuffer;
  const RecordPage* page = NULL;
  int place = -1;
  for (int i = 0; i < chosen->count; ++i) {
    foreach_span(span, run, chosen->slots[i]) {
      if (span.page != place) {
        if (page) UnlockReleaseBuffer(buffer);
        buffer = read_stream_next_buffer(stream, NULL);
        page = lock_contents(reader->index, buffer, run->kind);
        place = span.page;
        if (page->ledger != chosen->block) {
          report_damage(reader->index, "Two rows claim the same page.");
        }
      }
      memcpy(out, page->bytes + span.offset, span.size);
      out += span.size;
    }
  }
  UnlockReleaseBuffer(buffer);
  read_stream_end(stream);
}

/* Copies their attributes, and leaves out the rows that fail the reader's filter. */
static void copy_attributes(RowReader* reader, Selection* chosen) {
  const size_t bytes = reader->layout.attributes.bytes;
  copy_records(reader, chosen, &reader->layout.attributes, &reader->attributes);
  if (!reader->filter) return;
  char* records = reader->attributes.data + reader->attributes.len;
  int kept = 0;
  for (int i = 0; i < chosen->count; ++i) {
    Attributes attributes = {0};
    memcpy(&attributes, records + i * bytes, bytes);
    if (!passes_filter(reader->filter, &attributes)) continue;
    memcpy(records + kept * bytes, &attributes, bytes);
    chosen->slots[kept++] = chosen->slots[i];
  }
  chosen->count = kept;
}

/* A slot that was freed meanwhile may have given parts of the next row. Says whether any was. */
static bool drop_changed(Selection* chosen, const SlotPage* now) {
  const int before = chosen->count;
  chosen->count = 0;
  for (int i = 0; i < before; ++i) {
    const int slot = chosen->slots[i];
    if (now->slots[slot].clock != chosen->ledger->slots[slot].clock) continue;
    chosen->slots[chosen->count++] = slot;
  }
  return chosen->count < before;
}

/* Copies the rows until no writer has disturbed that. `now` gets the ledger as it is afterwards. */
static void copy_rows(RowReader* reader, Selection* chosen, SlotPage* now) {
  do {
    copy_attributes(reader, chosen);
    copy_records(reader, chosen, &reader->layout.vectors, &reader->vectors);
    read_ledger(reader->index, chosen->block, now);
  } while (drop_changed(chosen, now));
}

static void keep_copied(RowReader* reader, const Selection* chosen) {
  for (int i = 0; i < chosen->count; ++i) {
    const int64 id = row_id(chosen->block, chosen->slots[i]);
    appendBinaryStringInfo(&reader->ids, (const char*)&id, sizeof id);
  }
  reader->attributes.len += chosen->count * (int)reader->layout.attributes.bytes;
  reader->vectors.len += chosen->count * (int)reader->layout.vectors.bytes;
  reader->count += chosen->count;
}

void read_rows(RowReader* reader, BlockNumber block, const SlotPage* ledger, int most) {
  Selection chosen = select_rows(reader, block, ledger, most);
  if (chosen.count == 0) return;
  SlotPage now;
  copy_rows(reader, &chosen, &now);
  keep_copied(reader, &chosen);
}

bool has_full_batch(const RowReader* reader) {
  return reader->ids.len + reader->attributes.len + reader->vectors.len >= kBatchBytes;
}

void clear_rows(RowReader* reader) {
  reader->count = 0;
  resetStringInfo(&reader->ids);
  resetStringInfo(&reader->attributes);
  resetStringInfo(&reader->vectors);
}

void find_rows(Relation index, uint64 clock, const int64* ids, int count, ItemPointer tids) {
  for (int i = 0; i < count;) {
    CHECK_FOR_INTERRUPTS();
    const int64 block = ids[i] / kLedgerSlots;
    Buffer buffer;
    const SlotPage* ledger = read_page(index, (BlockNumber)block, PAGE_LEDGER, &buffer);
    for (; i < count && ids[i] / kLedgerSlots == block; ++i) {
      const Slot* slot = &ledger->slots[ids[i] % kLedgerSlots];
      tids[i] = slot->tid;
      if (slot->clock > clock) ItemPointerSetInvalid(&tids[i]);
    }
    UnlockReleaseBuffer(buffer);
  }
}
