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
  if (!list.answer.is_complete && most > meta->rows) {
    report_damage(index, "It has more rows than its metapage counts.");
  }
  return list.answer;
}

typedef struct Measuring {
  Ruler ruler;
  const int64* ids;
  Hit* hits;
  int count;
  int early; /* how many came from the first half */
  int half;
} Measuring;

static void measure_vector(void* state, int place, const char* vector) {
  Measuring* self = state;
  self->hits[self->count++] = (Hit){self->ids[place], distance_to(&self->ruler, vector)};
  self->early += place < self->half;
}

int measure_hits(Relation index, const Shape* shape, uint64 clock, const char* query, int k,
                 Answer* answer) {
  MemoryContext outer = begin_scratch("gpuann measuring");
  const int count = (int)answer->count;
  Hit* hits = answer->hits;
  int64* ids = palloc_array(int64, count);
  for (int i = 0; i < count; ++i) ids[i] = hits[i].id;
  Measuring all = {
      create_ruler(index, shape, query), ids, palloc_array(Hit, count), 0, 0, count / 2};
  visit_vectors(index, shape, clock, ids, count, measure_vector, &all);

  answer->count = all.count;
  if (all.count > 0) memcpy(hits, all.hits, all.count * sizeof(Hit));
  qsort_interruptible(hits, all.count, sizeof(Hit), compare_hits, NULL);
  int late = 0;
  for (int i = all.early; i < all.count; ++i) {
    late += compare_hits(&all.hits[i], &hits[Min(k, all.count) - 1], NULL) <= 0;
  }
  end_scratch(outer);
  return late;
}
