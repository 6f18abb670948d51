#include "plugins/postgres/search/exact.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/vector.h"

static int compare_hits(const void* left, const void* right, void* unused) {
  const Hit* a = left;
  const Hit* b = right;
  const int order = float8_cmp_internal(a->distance, b->distance);
  return order != 0 ? order : pg_cmp_s64(a->id, b->id);
}

static void add_hits(const RowReader* rows, const float* query, float* room, Answer* answer) {
  const Shape* shape = &rows->shape;
  const int64* ids = (const int64*)rows->ids.data;
  for (int i = 0; i < rows->count; ++i) {
    const float* row = as_floats(shape, rows->vectors.data + i * vector_bytes(shape), room);
    answer->hits[answer->count++] = (Hit){ids[i], query ? distance_between(shape, query, row) : 0};
  }
}

Answer search_pages(Relation index, const Meta* meta, const char* query) {
  const Shape* shape = &meta->shape;
  Answer answer = {palloc_extended(meta->rows * sizeof(Hit), MCXT_ALLOC_HUGE), 0, true};
  float* room = palloc_array(float, 2 * shape->dimension);
  const float* floats = query ? as_floats(shape, query, room + shape->dimension) : NULL;

  RowReader rows = create_row_reader(index, shape, 0, meta->clock);
  Ledger ledger;
  for (BlockNumber block = meta->first_ledger; block != kNoPage; block = ledger.next) {
    read_ledger(index, block, &ledger);
    read_rows(&rows, block, &ledger, kLedgerSlots);
    if (rows.count > meta->rows - answer.count) report_damage(index, "Its rows are miscounted.");
    add_hits(&rows, floats, room, &answer);
    clear_rows(&rows);
  }
  qsort_interruptible(answer.hits, answer.count, sizeof(Hit), compare_hits, NULL);
  return answer;
}
