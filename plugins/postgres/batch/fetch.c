/* Waiting for memory is most of what a row costs, and more than its search does. So pages are
 * visited in order, first the index's and then the table's, and are asked for ahead of time. */
#include "plugins/postgres/batch/fetch.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/pages/prefetch.h"
#include "plugins/postgres/pages/reading.h"

enum { kLookAhead = 4 };

typedef struct Visit {
  int64 place; /* a row id, or an encoded TID */
  int candidate;
} Visit;

#define ST_SORT sort_visits
#define ST_ELEMENT_TYPE Visit
#define ST_COMPARE(a, b) (((a)->place > (b)->place) - ((a)->place < (b)->place))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Turns row ids into TIDs, and leaves out the rows that are gone. Gives how many are left. */
static int look_up_tids(const Search* search, Visit* visits, int count) {
  int64* ids = palloc_array(int64, count);
  ItemPointerData* tids = palloc_array(ItemPointerData, count);
  for (int i = 0; i < count; ++i) ids[i] = visits[i].place;
  find_rows(search->index, search->clock, ids, count, tids);

  int left = 0;
  for (int i = 0; i < count; ++i) {
    if (!ItemPointerIsValid(&tids[i])) continue;
    visits[left++] = (Visit){itemptr_encode(&tids[i]), visits[i].candidate};
  }
  pfree(ids);
  pfree(tids);
  return left;
}

static BlockNumber block_of(const Visit* visit) {
  ItemPointerData tid;
  itemptr_decode(&tid, visit->place);
  return ItemPointerGetBlockNumber(&tid);
}

void fetch_candidates(const Search* search, Relation table, const Columns* columns,
                      Candidate* candidates, int count) {
  Visit* visits = palloc_array(Visit, count);
  for (int i = 0; i < count; ++i) {
    visits[i] = (Visit){candidates[i].hit.id, i};
    candidates[i].row = NULL;
  }
  sort_visits(visits, count);
  count = look_up_tids(search, visits, count);
  sort_visits(visits, count);

  IndexFetchTableData* fetcher = table_index_fetch_begin(table);
  TupleTableSlot* slot = table_slot_create(table, NULL);
  Rechecker rechecker = create_rechecker(search->index);
  const bool has_blocks = table->rd_tableam == GetHeapamTableAmRoutine();
  for (const Visit* visit = visits; visit < visits + count; ++visit) {
    CHECK_FOR_INTERRUPTS();
    if (has_blocks && visits + count - visit > kLookAhead) {
      const BlockNumber coming = block_of(visit + kLookAhead);
      if (coming != block_of(visit + kLookAhead - 1)) prefetch_page(table, coming);
    }
    Candidate* candidate = &candidates[visit->candidate];
    itemptr_decode(&candidate->tid, visit->place);
    bool call_again = false;
    if (table_index_fetch_tuple(fetcher, &candidate->tid, GetActiveSnapshot(), slot, &call_again,
                                NULL) &&
        truly_passes(&rechecker, candidate->filter, slot)) {
      candidate->tid = slot->tts_tid;
      candidate->row = form_result(columns, candidate->query, candidate->hit.distance, slot);
    }
  }
  free_rechecker(&rechecker);
  ExecDropSingleTupleTableSlot(slot);
  table_index_fetch_end(fetcher);
  pfree(visits);
}
