#include "plugins/postgres/sql/nearest.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/search/search.h"
#include "plugins/postgres/sql/access.h"
#include "plugins/postgres/sql/columns.h"

typedef struct Finder {
  const BatchOptions* options;
  Search search;
  Relation part; /* the index's own table */
  Columns columns;
  IndexFetchTableData* fetcher;
  TupleTableSlot* row;
  Neighbour* found;           /* room for k */
  MemoryContext round_memory; /* for one batch of one round */
} Finder;

/* Puts the version of the hit's row that the caller's snapshot sees, if any, in `finder->row`. */
static bool fetch_row(Finder* finder, const Hit* hit) {
  CHECK_FOR_INTERRUPTS();
  ItemPointerData tid;
  bool call_again = false;
  return find_row(finder->search.index, hit->id, finder->search.clock, &tid) &&
         table_index_fetch_tuple(finder->fetcher, &tid, GetActiveSnapshot(), finder->row,
                                 &call_again, NULL);
}

static TidSet find_permitted(Finder* finder, const Answer* answers, int count) {
  int64 hits = 0;
  for (int i = 0; i < count; ++i) hits += answers[i].count;
  TidSet visible = {palloc_array(ItemPointerData, hits), 0};
  for (const Answer* answer = answers; answer < answers + count; ++answer) {
    for (int64 i = 0; i < answer->count; ++i) {
      if (fetch_row(finder, &answer->hits[i])) visible.tids[visible.count++] = finder->row->tts_tid;
    }
  }
  return permitted_rows(finder->options->table, finder->part, visible);
}

/* Keeps the k nearest of both, working from the far end so as to need no other room. */
static void merge_neighbours(NeighbourQuery* query, const Neighbour* found, int count, int k) {
  int old = query->count;
  query->count = Min(old + count, k);
  while (count > 0) {
    const int place = old + count - 1;
    const bool old_is_farther =
        old > 0 && query->nearest[old - 1].distance > found[count - 1].distance;
    const Neighbour farthest = old_is_farther ? query->nearest[--old] : found[--count];
    if (place < k) {
      query->nearest[place] = farthest;
    } else {
      heap_free_minimal_tuple(farthest.row);
    }
  }
}

/* Gives false, and takes nothing, if the query needs a wider round. */
static bool take_answer(Finder* finder, const Answer* answer, const TidSet* permitted,
                        NeighbourQuery* query) {
  const int k = finder->options->k;
  int count = 0;
  for (const Hit* hit = answer->hits; hit < answer->hits + answer->count && count < k; ++hit) {
    if (!fetch_row(finder, hit)) continue;
    if (permitted && !contains_tid(permitted, &finder->row->tts_tid)) continue;
    finder->found[count++] = (Neighbour){
        hit->distance, form_result(&finder->columns, query->number, hit->distance, finder->row)};
  }
  if (count == k || answer->is_complete) {
    merge_neighbours(query, finder->found, count, k);
    return true;
  }
  for (int i = 0; i < count; ++i) heap_free_minimal_tuple(finder->found[i].row);
  return false;
}

static char* join_vectors(NeighbourQuery* const* queries, int count, size_t bytes) {
  char* vectors = palloc_extended(count * bytes, MCXT_ALLOC_HUGE);
  for (int i = 0; i < count; ++i) memcpy(vectors + i * bytes, queries[i]->vector, bytes);
  return vectors;
}

/* Moves the queries that need another round to the front, and gives their number. */
static int run_round(Finder* finder, NeighbourQuery** queries, int count) {
  const size_t bytes = vector_bytes(&finder->search.meta.shape);
  char* vectors = join_vectors(queries, count, bytes);
  Answer* answers = palloc_array(Answer, count);
  const bool is_restricted = finder->options->has_row_security;
  int unfinished = 0;
  for (int done = 0; done < count;) {
    MemoryContext outer = MemoryContextSwitchTo(finder->round_memory);
    const int answered =
        search_round(&finder->search, vectors + done * bytes, count - done, answers);
    const TidSet permitted =
        is_restricted ? find_permitted(finder, answers, answered) : (TidSet){0};
    MemoryContextSwitchTo(outer);
    for (int i = 0; i < answered; ++i, ++done) {
      if (!take_answer(finder, &answers[i], is_restricted ? &permitted : NULL, queries[done])) {
        queries[unfinished++] = queries[done];
      }
    }
    MemoryContextReset(finder->round_memory);
  }
  pfree(answers);
  pfree(vectors);
  return unfinished;
}

void find_nearest(const BatchOptions* options, Relation index, NeighbourQuery* queries, int count) {
  Relation part = table_open(index->rd_index->indrelid, AccessShareLock);
  PredicateLockRelation(index, GetActiveSnapshot());
  pgstat_count_index_scan(index);
  Finder finder = {.options = options,
                   .search = begin_search(index, options->k),
                   .part = part,
                   .columns = match_columns(options->result, part),
                   .fetcher = table_index_fetch_begin(part),
                   .row = table_slot_create(part, NULL),
                   .found = palloc_array(Neighbour, options->k),
                   .round_memory = AllocSetContextCreate(CurrentMemoryContext, "gpuann round",
                                                         ALLOCSET_DEFAULT_SIZES)};

  NeighbourQuery** unfinished = palloc_array(NeighbourQuery*, count);
  for (int i = 0; i < count; ++i) unfinished[i] = &queries[i];
  while ((count = run_round(&finder, unfinished, count)) > 0) widen_search(&finder.search);

  MemoryContextDelete(finder.round_memory);
  ExecDropSingleTupleTableSlot(finder.row);
  table_index_fetch_end(finder.fetcher);
  table_close(part, NoLock);
}
