#include "plugins/postgres/pages/reading.h"

#include "miscadmin.h"

#include "plugins/postgres/pages/codes.h"
#include "plugins/postgres/pages/prefetch.h"
#include "plugins/postgres/vector.h"

enum {
  kMostPagesOfVector = kMostDimensions * sizeof(float) / kRecordRoom + 2,
  kVectorsAhead = 128 /* whose pages are asked for at once */
};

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
                      .batch_bytes = kBatchBytes,
                      .strategy = GetAccessStrategy(BAS_BULKREAD)};
  initStringInfo(&reader.ids);
  initStringInfo(&reader.attributes);
  initStringInfo(&reader.vectors);
  initStringInfo(&reader.codes);
  return reader;
}

static Selection select_rows(const RowReader* reader, BlockNumber block, const SlotPage* ledger,
                             uint64 until, int most) {
  Selection chosen = {.block = block, .ledger = ledger};
  for (int i = 0; i < reader->layout.capacity && chosen.count < most; ++i) {
    const Slot* slot = &ledger->slots[i];
    const bool in_time = slot->clock > reader->after && slot->clock <= until;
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
  Selection chosen = select_rows(reader, block, ledger, reader->until, most);
  if (chosen.count == 0) return;
  SlotPage now;
  do {
    copy_attributes(reader, &chosen);
    copy_records(reader, &chosen, &reader->layout.vectors, &reader->vectors);
    read_ledger(reader->index, block, &now);
  } while (drop_changed(&chosen, &now));
  keep_copied(reader, &chosen);
}

/* It leaves every row to read_rows if a writer has disturbed any. */
void read_coded_rows(RowReader* reader, BlockNumber block, SlotPage* ledger, uint32 model,
                     size_t code_bytes) {
  const Codes* codes = &ledger->codes;
  if (code_bytes == 0 || codes->model != model) return;
  Selection chosen =
      select_rows(reader, block, ledger, Min(reader->until, codes->clock), kLedgerSlots);
  if (chosen.count == 0) return;
  copy_attributes(reader, &chosen);
  copy_records(reader, &chosen, &reader->layout.vectors, &reader->vectors);
  const int bytes = chosen.count * (int)code_bytes;
  enlargeStringInfo(&reader->codes, bytes);
  const bool has_codes =
      copy_codes(reader->index, block, codes, code_bytes, chosen.slots, chosen.count,
                 reader->strategy, reader->codes.data + reader->codes.len);
  SlotPage now;
  read_ledger(reader->index, block, &now);
  if (memcmp(&now.codes, codes, sizeof *codes) != 0 || drop_changed(&chosen, &now)) return;
  if (!has_codes) report_damage(reader->index, "The codes of some rows are missing.");
  keep_copied(reader, &chosen);
  reader->codes.len += bytes;
  for (int i = 0; i < chosen.count; ++i) ItemPointerSetInvalid(&ledger->slots[chosen.slots[i]].tid);
}

bool has_full_batch(const RowReader* reader) {
  return reader->ids.len + reader->attributes.len + reader->vectors.len + reader->codes.len >=
         reader->batch_bytes;
}

void clear_rows(RowReader* reader) {
  reader->count = 0;
  resetStringInfo(&reader->ids);
  resetStringInfo(&reader->attributes);
  resetStringInfo(&reader->vectors);
  resetStringInfo(&reader->codes);
}

/* With `run` NULL, only for the row's TID. */
static void prefetch_slot(Relation index, const Run* run, int64 id) {
  Page page = prefetch_page(index, (BlockNumber)(id / kLedgerSlots));
  if (!page) return;
  const SlotPage* ledger = (const SlotPage*)PageGetContents(page);
  const int slot = (int)(id % kLedgerSlots);
  __builtin_prefetch(&ledger->slots[slot]);
  if (run) __builtin_prefetch(&ledger->pages[span_at(run, slot, 0).page]);
}

void prefetch_rows(Relation index, const int64* ids, int count) {
  for (int i = 0; i < count; ++i) prefetch_slot(index, NULL, ids[i]);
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

/* The pages of one vector. The first is kNoPage if its row is not to be read. */
typedef struct VectorPages {
  BlockNumber blocks[kMostPagesOfVector];
} VectorPages;

/* Also asks for the vector ahead of its use. */
static VectorPages locate_vector(Relation index, const Run* run, uint64 clock, int64 id) {
  VectorPages found = {0};
  int count = 0;
  Buffer buffer;
  const SlotPage* ledger = read_page(index, (BlockNumber)(id / kLedgerSlots), PAGE_LEDGER, &buffer);
  const int slot = (int)(id % kLedgerSlots);
  if (ledger->slots[slot].clock <= clock && ItemPointerIsValid(&ledger->slots[slot].tid)) {
    foreach_span(span, run, slot) found.blocks[count++] = ledger->pages[span.page];
  }
  UnlockReleaseBuffer(buffer);
  Span span = span_at(run, slot, 0);
  for (int i = 0; i < count; ++i, span = span_at(run, slot, span.done + span.size)) {
    const BlockNumber block = found.blocks[i];
    if (block == kNoPage || !BlockNumberIsValid(block)) report_damage(index, "A row has no page.");
    Page page = prefetch_page(index, block);
    if (page) prefetch_bytes(((RecordPage*)PageGetContents(page))->bytes + span.offset, span.size);
  }
  return found;
}

static void copy_vector(Relation index, const Run* run, int64 id, const VectorPages* pages,
                        char* out) {
  const BlockNumber* block = pages->blocks;
  foreach_span(span, run, (int)(id % kLedgerSlots)) {
    Buffer buffer;
    const RecordPage* page = read_page(index, *block++, run->kind, &buffer);
    if (page->ledger != id / kLedgerSlots) report_damage(index, "Two rows claim the same page.");
    memcpy(out + span.done, page->bytes + span.offset, span.size);
    UnlockReleaseBuffer(buffer);
  }
}

void visit_vectors(Relation index, const Shape* shape, uint64 clock, const int64* ids, int count,
                   void (*visit)(void* state, int place, const char* vector), void* state) {
  const Run run = layout_of(index, shape).vectors;
  char* vector = palloc(run.bytes);
  VectorPages pages[kVectorsAhead];
  for (int first = 0; first < count; first += kVectorsAhead) {
    CHECK_FOR_INTERRUPTS();
    const int size = Min(kVectorsAhead, count - first);
    for (int i = 0; i < size; ++i) prefetch_slot(index, &run, ids[first + i]);
    for (int i = 0; i < size; ++i) pages[i] = locate_vector(index, &run, clock, ids[first + i]);
    for (int i = 0; i < size; ++i) {
      if (pages[i].blocks[0] == kNoPage) continue;
      copy_vector(index, &run, ids[first + i], &pages[i], vector);
      visit(state, first + i, vector);
    }
  }
  pfree(vector);
}
