#include "plugins/postgres/batch/nearest.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/batch/access.h"
#include "plugins/postgres/batch/fetch.h"
#include "plugins/postgres/scratch.h"

/* Each pass over a round's hits takes this many times as many as the last for each missing row. */
enum { kPassGrowth = 4, kMostCandidatesOfQuery = 1 << 20 };

typedef struct Finder {
  const BatchOptions* options;
  Search search;
  Relation part; /* the index's own table */
  Columns columns;
  MemoryContext row_memory;
} Finder;

/* One query's way through the hits of a round. */
typedef struct Progress {
  Answer answer; /* the hits that are still to be tried */
  const NeighbourQuery* asked;
  int tried_now; /* in this pass */
  Neighbour* found;
  int count;
} Progress;

static void hide_forbidden(const Finder* finder, Candidate* candidates, int count) {
  TidSet visible = {palloc_array(ItemPointerData, count), 0};
  for (int i = 0; i < count; ++i) {
    if (candidates[i].row) visible.tids[visible.count++] = candidates[i].tid;
  }
  const TidSet permitted = permitted_rows(finder->options->table, finder->part, visible);
  for (Candidate* each = candidates; each < candidates + count; ++each) {
    if (!each->row || contains_tid(&permitted, &each->tid)) continue;
    heap_free_minimal_tuple(each->row);
    each->row = NULL;
  }
}

static void keep_rows(Progress* query, const Candidate* candidates, int k) {
  for (const Candidate* each = candidates; each < candidates + query->tried_now; ++each) {
    if (!each->row) continue;
    if (query->count < k) {
      query->found[query->count++] = (Neighbour){each->hit.distance, each->row};
    } else {
      heap_free_minimal_tuple(each->row);
    }
  }
  query->answer.hits += query->tried_now;
  query->answer.count -= query->tried_now;
}

/* Tries `tries` hits for each row that a query lacks. Gives false if there were none to try. */
static bool run_pass(const Finder* finder, Progress* queries, int count, int64 tries) {
  const int k = finder->options->k;
  int total = 0;
  for (Progress* query = queries; query < queries + count; ++query) {
    const int64 wanted = Min((k - query->count) * tries, kMostCandidatesOfQuery);
    query->tried_now = (int)Min(wanted, query->answer.count);
    total += query->tried_now;
  }
  if (total == 0) return false;

  Candidate* candidates = palloc_array(Candidate, total);
  Candidate* next = candidates;
  for (const Progress* query = queries; query < queries + count; ++query) {
    for (int i = 0; i < query->tried_now; ++i) {
      *next++ = (Candidate){.hit = query->answer.hits[i],
                            .filter = query->asked->filter,
                            .query = query->asked->number};
    }
  }
  MemoryContext round_memory = MemoryContextSwitchTo(finder->row_memory);
  fetch_candidates(&finder->search, finder->part, &finder->columns, candidates, total);
  MemoryContextSwitchTo(round_memory);
  if (finder->options->has_row_security) hide_forbidden(finder, candidates, total);

  next = candidates;
  for (Progress* query = queries; query < queries + count; next += query++->tried_now) {
    keep_rows(query, next, k);
  }
  pfree(candidates);
  return true;
}

/* It works from the far end, so as to need no other room. */
void merge_neighbours(NeighbourQuery* query, const Neighbour* found, int count, int k) {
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

/* Appends the queries that need a wider round, which starts afresh, to `unfinished`. */
static NeighbourQuery** take_answers(const Finder* finder, const Answer* answers,
                                     NeighbourQuery* const* queries, int count,
                                     NeighbourQuery** unfinished) {
  const int k = finder->options->k;
  Progress* progress = palloc_array(Progress, count);
  for (int i = 0; i < count; ++i) {
    progress[i] =
        (Progress){.answer = answers[i], .asked = queries[i], .found = palloc_array(Neighbour, k)};
  }
  int64 tries = 1;
  while (run_pass(finder, progress, count, tries)) {
    tries = Min(tries * kPassGrowth, kMostCandidatesOfQuery);
  }
  for (int i = 0; i < count; ++i) {
    const Progress* query = &progress[i];
    if (query->count == k || query->answer.is_complete) {
      merge_neighbours(queries[i], query->found, query->count, k);
    } else {
      for (int j = 0; j < query->count; ++j) heap_free_minimal_tuple(query->found[j].row);
      *unfinished++ = queries[i];
    }
  }
  return unfinished;
}

/* Moves the queries that need another round to the front, and gives their number. */
static int run_round(Finder* finder, NeighbourQuery** queries, int count) {
  Question* questions = palloc_array(Question, count);
  for (int i = 0; i < count; ++i) {
    const BatchFilter* filter = queries[i]->filter;
    questions[i] = (Question){queries[i]->vector, filter ? &filter->filter : NULL};
  }
  Answer* answers = palloc_array(Answer, count);
  NeighbourQuery** unfinished = queries;

  MemoryContext outer = begin_scratch("gpuann round");
  for (int done = 0, answered = 0; done < count; done += answered) {
    answered = search_round(&finder->search, questions + done, count - done, answers);
    unfinished = take_answers(finder, answers, queries + done, answered, unfinished);
    empty_scratch();
  }
  end_scratch(outer);
  pfree(answers);
  pfree(questions);
  return (int)(unfinished - queries);
}

void find_nearest(const BatchOptions* options, Relation index, NeighbourQuery* queries, int count) {
  Relation part = table_open(index->rd_index->indrelid, AccessShareLock);
  PredicateLockRelation(index, GetActiveSnapshot());
  pgstat_count_index_scan(index);
  Finder finder = {.options = options,
                   .search = begin_search(index, options->k),
                   .part = part,
                   .columns = match_columns(options->result, part),
                   .row_memory = CurrentMemoryContext};
  finder.search.must_be_exact = options->must_be_exact;
  if (memcmp(&finder.search.meta.shape, &options->shape, sizeof(Shape)) != 0) {
    report_damage(index, "The metapage describes other vectors than the column's.");
  }

  NeighbourQuery** unfinished = palloc_array(NeighbourQuery*, count);
  for (int i = 0; i < count; ++i) unfinished[i] = &queries[i];
  while ((count = run_round(&finder, unfinished, count)) > 0) widen_search(&finder.search);
  table_close(part, NoLock);
}
