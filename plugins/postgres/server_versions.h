/* All that differs between the versions of PostgreSQL. The plugin is written for 17, and
 * backports.h gives older servers what they lack of that. */
#ifndef GPUANN_PLUGINS_POSTGRES_SERVER_VERSIONS_H
#define GPUANN_PLUGINS_POSTGRES_SERVER_VERSIONS_H

#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/tidbitmap.h"

#include "plugins/postgres/backports.h"

typedef struct BitmapPage {
  BlockNumber block;
  int count; /* -1 if it is lossy */
  OffsetNumber offsets[MaxHeapTuplesPerPage];
} BitmapPage;

#if PG_VERSION_NUM >= 180000

#include "commands/explain_format.h"
#include "commands/explain_state.h"

#define FORM_MINIMAL_TUPLE(columns, values, nulls) \
  heap_form_minimal_tuple(columns, values, nulls, 0)
#define IS_ASCENDING(key) ((key)->pk_cmptype == COMPARE_LT)
#define MAIN_FILE_PATH(index) \
  relpathbackend((index)->rd_locator, (index)->rd_backend, MAIN_FORKNUM).str
#define PARTITION_PRUNING part_prune_index
#define RUN_WHOLE_QUERY(query) ExecutorRun(query, ForwardScanDirection, 0)
#define VACUUM_DELAY_POINT() vacuum_delay_point(false)

typedef TBMPrivateIterator BitmapIterator;
#define begin_bitmap_pages tbm_begin_private_iterate
#define end_bitmap_pages tbm_end_private_iterate

static inline bool next_bitmap_page(BitmapIterator* pages, BitmapPage* page) {
  TBMIterateResult next;
  if (!tbm_private_iterate(pages, &next)) return false;
  page->block = next.blockno;
  page->count =
      next.lossy ? -1 : tbm_extract_page_tuple(&next, page->offsets, MaxHeapTuplesPerPage);
  return true;
}

#else

#define FORM_MINIMAL_TUPLE(columns, values, nulls) heap_form_minimal_tuple(columns, values, nulls)
#define IS_ASCENDING(key) ((key)->pk_strategy == BTLessStrategyNumber)
#define MAIN_FILE_PATH(index) relpathbackend((index)->rd_locator, (index)->rd_backend, MAIN_FORKNUM)
#define PARTITION_PRUNING part_prune_info
#define RUN_WHOLE_QUERY(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#define VACUUM_DELAY_POINT() vacuum_delay_point()

typedef TBMIterator BitmapIterator;
#define begin_bitmap_pages tbm_begin_iterate
#define end_bitmap_pages tbm_end_iterate

static inline bool next_bitmap_page(BitmapIterator* pages, BitmapPage* page) {
  const TBMIterateResult* next = tbm_iterate(pages);
  if (!next) return false;
  page->block = next->blockno;
  page->count = next->ntuples;
  if (page->count > 0) memcpy(page->offsets, next->offsets, page->count * sizeof(OffsetNumber));
  return true;
}

#endif

#endif
