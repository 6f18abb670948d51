#include "plugins/postgres/scan/tid_list.h"

#include "access/htup_details.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/pathnode.h"

#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/server_versions.h"

#define ST_SORT sort_ids
#define ST_ELEMENT_TYPE int64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static TidList create_list(void) {
  enum { kFirstRoom = 64 };
  return (TidList){palloc_array(int64, kFirstRoom), 0, kFirstRoom};
}

static void append_to_list(TidList* list, int64 tid) {
  if (list->count == list->room) {
    list->room *= 2;
    list->tids = repalloc_huge(list->tids, list->room * sizeof(int64));
  }
  list->tids[list->count++] = tid;
}

static Path* bitmap_source(Path* path) {
  if (path->param_info) return NULL;
  if (IsA(path, BitmapHeapPath)) return ((BitmapHeapPath*)path)->bitmapqual;
  if (!IsA(path, IndexPath)) return NULL;
  const IndexPath* scan = (const IndexPath*)path;
  return scan->indexclauses && !scan->indexorderbys && scan->indexinfo->amhasgetbitmap ? path
                                                                                       : NULL;
}

/* The path is a new one, since add_path frees any that another beats. */
Path* find_bitmap_path(PlannerInfo* root, RelOptInfo* table) {
  Path* best = NULL;
  foreach_ptr(Path, path, table->pathlist) {
    if (bitmap_source(path) && (!best || path->total_cost < best->total_cost)) best = path;
  }
  return best ? &create_bitmap_heap_path(root, table, bitmap_source(best), NULL, 1, 0)->path : NULL;
}

Plan* bitmap_of_plan(Plan* plan) {
  while (!IsA(plan, BitmapHeapScan)) plan = plan->lefttree; /* past a Result */
  return plan->lefttree;
}

/* An index's scan allocates in the current context what it needs until it is ended. */
static TIDBitmap* make_bitmap(PlanState* bitmap, bool has_run) {
  MemoryContext outer = MemoryContextSwitchTo(bitmap->state->es_query_cxt);
  if (has_run) ExecReScan(bitmap);
  TIDBitmap* rows = (TIDBitmap*)MultiExecProcNode(bitmap);
  MemoryContextSwitchTo(outer);
  return rows;
}

/* A lossy page stands for every row that it could have. */
bool list_bitmap(PlanState* bitmap, bool has_run, TidList* list) {
  const int64 most = (int64)work_mem * 1024 / (int64)sizeof(int64);
  TIDBitmap* rows = make_bitmap(bitmap, has_run);
  BitmapIterator* pages = begin_bitmap_pages(rows);
  *list = create_list();
  BitmapPage page;
  while (list->count <= most && next_bitmap_page(pages, &page)) {
    CHECK_FOR_INTERRUPTS();
    for (int i = 0; i < (page.count < 0 ? MaxHeapTuplesPerPage : page.count); ++i) {
      ItemPointerData tid;
      ItemPointerSet(&tid, page.block, page.count < 0 ? FirstOffsetNumber + i : page.offsets[i]);
      append_to_list(list, itemptr_encode(&tid));
    }
  }
  end_bitmap_pages(pages);
  tbm_free(rows);
  return list->count <= most;
}

/* Gives the place of the first that is no less than `tid`. A ledger's TIDs mostly ascend, so that
 * is mostly the `last` one or the next. */
static int64 find_place(const TidList* list, int64 tid, int64 last) {
  int64 low = last > 0 && list->tids[last - 1] < tid ? last : 0;
  int64 high = list->count;
  if (low + 1 < high && list->tids[low + 1] >= tid) high = low + 1;
  while (low < high) {
    const int64 middle = (low + high) / 2;
    if (list->tids[middle] < tid) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

void allow_only(Search* search, const TidList* list) {
  TidList ids = create_list();
  int64 place = 0;
  SlotPage ledger;
  for (BlockNumber block = search->meta.first_ledger; block != kNoPage; block = ledger.next) {
    read_ledger(search->index, block, &ledger);
    for (int slot = 0; slot < kLedgerSlots; ++slot) {
      if (!ItemPointerIsValid(&ledger.slots[slot].tid)) continue;
      const int64 tid = itemptr_encode(&ledger.slots[slot].tid);
      place = find_place(list, tid, place);
      if (place < list->count && list->tids[place] == tid) {
        append_to_list(&ids, row_id(block, slot));
      }
    }
  }
  sort_ids(ids.tids, ids.count);
  search->allowed = ids.tids;
  search->allowed_count = ids.count;
}

TidList list_blanks(Relation index, const Filter* filter) {
  TidList list = create_list();
  const Blanks blanks = read_blanks(index);
  if (blanks.rows == 0) return list;
  RowReader rows = create_row_reader(index, NULL, 0, PG_UINT64_MAX);
  rows.filter = filter;
  SlotPage ledger;
  for (BlockNumber block = blanks.first_ledger; block != kNoPage; block = ledger.next) {
    read_ledger(index, block, &ledger);
    read_rows(&rows, block, &ledger, kLedgerSlots);
    for (int i = 0; i < rows.count; ++i) {
      const int64 slot = ((const int64*)rows.ids.data)[i] % kLedgerSlots;
      append_to_list(&list, itemptr_encode(&ledger.slots[slot].tid));
    }
    clear_rows(&rows);
  }
  return list;
}
