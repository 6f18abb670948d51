/* A scan sees neither LIMIT nor WHERE, so it searches wider for as long as rows are pulled. */
#include "postgres.h"

#include "access/relscan.h"
#include "common/int.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/search/search.h"
#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/settings.h"
#include "plugins/postgres/vector.h"

typedef struct Scan {
  MemoryContext memory; /* of all that follows, which lasts until the scan is restarted */
  bool has_begun;
  const char* query;
  Search search;
  Answer round;
  int64 next;     /* in the round */
  int64* old_ids; /* of the hits of earlier rounds, sorted */
  int64 old_count;
  double last_distance;
} Scan;

IndexScanDesc begin_scan(Relation index, int key_count, int order_count) {
  IndexScanDesc scan = RelationGetIndexScan(index, key_count, order_count);
  Scan* self = palloc0_object(Scan);
  self->memory = AllocSetContextCreate(CurrentMemoryContext, "gpuann scan", ALLOCSET_DEFAULT_SIZES);
  scan->opaque = self;
  return scan;
}

void restart_scan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orders,
                  int order_count) {
  Scan* self = scan->opaque;
  MemoryContextReset(self->memory);
  *self = (Scan){.memory = self->memory, .last_distance = -get_float8_infinity()};
  if (orders) memmove(scan->orderByData, orders, scan->numberOfOrderBys * sizeof(ScanKeyData));
}

void end_scan(IndexScanDesc scan) {
  Scan* self = scan->opaque;
  MemoryContextDelete(self->memory);
  pfree(self);
}

static int compare_ids(const void* a, const void* b) {
  return pg_cmp_s64(*(const int64*)a, *(const int64*)b);
}

static void begin_first_round(IndexScanDesc scan, Scan* self) {
  if (scan->numberOfOrderBys != 1) elog(ERROR, "a gpuann index needs one distance to order by");
  /* Only such a snapshot cannot see a row that took a TID which VACUUM freed during the scan. */
  if (!IsMVCCSnapshot(scan->xs_snapshot)) elog(ERROR, "a gpuann index needs an MVCC snapshot");
  pgstat_count_index_scan(scan->indexRelation);
  COUNT_INDEX_SEARCH(scan);

  const ScanKeyData* order = &scan->orderByData[0];
  self->search = begin_search(scan->indexRelation, 1);
  if (!(order->sk_flags & SK_ISNULL)) {
    self->query = components_of(&self->search.meta.shape, order->sk_argument);
  }
  self->has_begun = true;
}

static void begin_wider_round(Scan* self) {
  int64* ids = palloc_array(int64, self->old_count + self->round.count);
  if (self->old_ids) memcpy(ids, self->old_ids, self->old_count * sizeof(int64));
  for (int64 i = 0; i < self->round.count; ++i) ids[self->old_count++] = self->round.hits[i].id;
  qsort(ids, self->old_count, sizeof(int64), compare_ids);
  self->old_ids = ids;
  widen_search(&self->search);
}

static void run_round(IndexScanDesc scan, Scan* self) {
  MemoryContext outer = MemoryContextSwitchTo(self->memory);
  if (!self->has_begun) {
    begin_first_round(scan, self);
  } else if (self->search.uses_pages) {
    continue_search(&self->search, self->round.hits[self->round.count - 1]);
    pfree(self->round.hits);
  } else {
    begin_wider_round(self);
  }
  search_round(&self->search, self->query, 1, &self->round);
  self->next = 0;
  MemoryContextSwitchTo(outer);
}

static bool is_wanted(const Scan* self, const Hit* hit) {
  if (settings.order == ORDER_STRICT && hit->distance < self->last_distance) return false;
  return !self->old_ids ||
         !bsearch(&hit->id, self->old_ids, self->old_count, sizeof(int64), compare_ids);
}

bool get_next_row(IndexScanDesc scan, ScanDirection direction) {
  Scan* self = scan->opaque;
  scan->xs_recheck = scan->xs_recheckorderby = false;
  for (;;) {
    CHECK_FOR_INTERRUPTS();
    if (self->next == self->round.count) {
      if (self->round.is_complete) return false;
      run_round(scan, self);
      continue;
    }
    const Hit* hit = &self->round.hits[self->next++];
    if (!is_wanted(self, hit)) continue;
    find_rows(scan->indexRelation, self->search.clock, &hit->id, 1, &scan->xs_heaptid);
    if (ItemPointerIsValid(&scan->xs_heaptid)) {
      self->last_distance = hit->distance;
      return true;
    }
  }
}
