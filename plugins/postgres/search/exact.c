#include "plugins/postgres/search/exact.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/float.h"

#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/scratch.h"
#include "plugins/postgres/vector.h"

static int compare_hits(const void* left, const void* right, void* unused) {
  const Hit* a = left;
  const Hit* b = right;
  const int order = float8_cmp_internal(a->distance, b->distance);
  return order != 0 ? order : pg_cmp_s64(a->id, b->id);
}

/* Gathers hits in room for twice as many as it keeps, and thins them whenever that is full. */
typedef struct Shortlist {
  Answer answer;
  int64 most;
  int64 room;
} Shortlist;

static void thin(Shortlist* list) {
  Answer* answer = &list->answer;
  qsort_interruptible(answer->hits, answer->count, sizeof(Hit), compare_hits, NULL);
  if (answer->count > list->most) *answer = (Answer){answer->hits, list->most, false};
}

static void offer(Shortlist* list, Hit hit) {
  Answer* answer = &list->answer;
  if (!answer->is_complete && compare_hits(&hit, &answer->hits[list->most - 1], NULL) > 0) return;
  answer->hits[answer->count++] = hit;
  if (answer->count == list->room) thin(list);
}

static Hit measure_row(Ruler* ruler, const RowReader* rows, int place) {
  const int64* ids = (const int64*)rows->ids.data;
  return (Hit){ids[place], distance_to(ruler, rows->vectors.data + place * ruler->bytes)};
}

static void offer_rows(Relation index, const Meta* meta, Question question, Shortlist* list) {
  const Shape* shape = &meta->shape;
  Ruler ruler = create_ruler(index, shape, question.vector);
  RowReader rows = create_row_reader(index, shape, 0, meta->clock);
  rows.filter = question.filter;
  if (!rows.filter) rows.layout.attributes.bytes = 0;
  SlotPage ledger;
  for (BlockNumber block = meta->first_ledger; block != kNoPage; block = ledger.next) {
    read_ledger(index, block, &ledger);
    read_rows(&rows, block, &ledger, kLedgerSlots);
    for (int i = 0; i < rows.count; ++i) offer(list, measure_row(&ruler, &rows, i));
    clear_rows(&rows);
  }
}

Answer search_pages(Relation index, const Meta* meta, Question question, int64 most) {
  most = Min(most, meta->rows + 1);
  Shortlist list = {.most = most, .room = Max(Min(2 * most, meta->rows), most + 1)};
  list.answer = (Answer){palloc_extended(list.room * sizeof(Hit), MCXT_ALLOC_HUGE), 0, true};

  MemoryContext outer = begin_scratch("gpuann pages");
  offer_rows(index, meta, question, &list);
  end_scratch(outer);
  thin(&list);
  return list.answer;
}

static int compare_ids(const void* left, const void* right, void* unused) {
  return pg_cmp_s64(((const Hit*)left)->id, ((const Hit*)right)->id);
}

/* Reads the rows of the first hits, which share a ledger, and gives how many hits those are. */
static int read_rows_of_hits(RowReader* rows, const Hit* hits, int64 count) {
  const int64 block = hits[0].id / kLedgerSlots;
  SlotPage ledger;
  read_ledger(rows->index, (BlockNumber)block, &ledger);
  int taken = 0;
  for (int slot = 0; slot < kLedgerSlots; ++slot) {
    if (taken < count && hits[taken].id == row_id(block, slot)) {
      ++taken;
    } else {
      ItemPointerSetInvalid(&ledger.slots[slot].tid);
    }
  }
  read_rows(rows, (BlockNumber)block, &ledger, taken);
  return taken;
}

void measure_hits(Relation index, const Shape* shape, uint64 clock, const char* query,
                  Answer* answer) {
  MemoryContext outer = begin_scratch("gpuann measuring");
  Ruler ruler = create_ruler(index, shape, query);
  RowReader rows = create_row_reader(index, shape, 0, clock);
  rows.layout.attributes.bytes = 0;
  Hit* hits = answer->hits;
  qsort_interruptible(hits, answer->count, sizeof(Hit), compare_ids, NULL);
  int64 kept = 0;
  for (int64 done = 0; done < answer->count; clear_rows(&rows)) {
    done += read_rows_of_hits(&rows, hits + done, answer->count - done);
    for (int i = 0; i < rows.count; ++i) hits[kept++] = measure_row(&ruler, &rows, i);
  }
  end_scratch(outer);
  answer->count = kept;
  qsort_interruptible(hits, kept, sizeof(Hit), compare_hits, NULL);
}
