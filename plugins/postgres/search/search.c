#include "plugins/postgres/search/search.h"

#include <limits.h>

#include "access/xact.h"

#include "plugins/postgres/client/sync.h"
#include "plugins/postgres/search/exact.h"
#include "plugins/postgres/search/request.h"
#include "plugins/postgres/settings.h"
#include "plugins/postgres/warm/readiness.h"

enum {
  kHitGrowth = 4,
  kDepthGrowth = 4,
  kExactHitGrowth = 8, /* since each round passes over every vector */
};

typedef struct Batch {
  Search* search;
  const Question* questions;
  int count;
  int depth; /* of re-ranking; 0 for the usual */
} Batch;

Search begin_search(Relation index, int k) {
  const Meta meta = read_meta(index);
  k = Max(k, kFewestHits);
  return (Search){
      .index = index, .meta = meta, .clock = meta.clock, .k = k, .is_first_round = true};
}

static void begin_next_round(Search* search) {
  search->meta = read_meta(search->index);
  search->is_first_round = false;
}

void widen_search(Search* search) {
  begin_next_round(search);
  const int64 growth = search->must_be_exact ? kExactHitGrowth : kHitGrowth;
  search->k = (int)Min(search->k * growth, INT_MAX);
  if (search->k > kMostK) search->uses_pages = true;
}

void confirm_search(Search* search) {
  begin_next_round(search);
  search->must_be_exact = true;
}

static Breadth breadth_of(const Search* search) {
  const int k = search->k;
  if (search->must_be_exact || k > search->meta.rows || !is_trained(&search->meta.model)) {
    return (Breadth){.k = k, .recall = 1};
  }
  const int rerank = (int)Min((int64)settings.rerank_factor * k, kMostK);
  if (search->is_first_round && settings.probes != 0) {
    return (Breadth){.k = k, .probes = settings.probes, .rerank = rerank};
  }
  return (Breadth){.k = k, .rerank = rerank, .recall = settings.recall};
}

bool is_exact(const Search* search) { return search->uses_pages || breadth_of(search).recall == 1; }

static Breadth breadth_of_batch(const Batch* batch) {
  Breadth breadth = breadth_of(batch->search);
  if (batch->depth != 0) breadth.rerank = batch->depth;
  return breadth;
}

static Reply ask_for_batch(const Batch* batch) {
  return ask_for_hits(batch->search, batch->questions, batch->count, breadth_of_batch(batch));
}

static Reply sync_for_search(Search* search) {
  search->meta = read_meta(search->index);
  const int64 loads = count_loads();
  instr_time start;
  instr_time end;
  INSTR_TIME_SET_CURRENT(start);
  const Reply reply = sync_cache(search->index, &search->meta, SYNC_FOR_QUERY);
  INSTR_TIME_SET_CURRENT(end);
  if (search->work) {
    search->work->loads += count_loads() - loads;
    INSTR_TIME_ACCUM_DIFF(search->work->sync_time, end, start);
  }
  return reply;
}

static void count_work(Work* work, const SearchSummary* summary) {
  if (!work) return;
  strlcpy(work->device, summary->device, sizeof work->device);
  work->holds_codes = summary->form == FORM_CODES;
  work->probes += summary->report.probes;
  work->rows_scanned += summary->report.rows_scanned;
  work->rows_reranked += summary->report.rows_reranked;
}

static Reply search_cache(void* argument) {
  const Batch* batch = argument;
  Search* search = batch->search;
  Reply reply = ask_for_batch(batch);
  for (int syncs = 0; reply.outcome == OUTCOME_BEHIND && syncs < kMostSyncs; ++syncs) {
    reply = sync_for_search(search);
    if (reply.outcome == OUTCOME_OK) reply = ask_for_batch(batch);
  }
  return reply;
}

/* Once a statement, since a join may search for each of its rows. */
static void warn_of_slow_search(Relation index, const char* reason) {
  static TimestampTz warned_statement;
  if (warned_statement == GetCurrentStatementStartTimestamp()) return;
  warned_statement = GetCurrentStatementStartTimestamp();
  ereport(WARNING,
          errmsg("gpuann index \"%s\" is searched without the search process: %s",
                 RelationGetRelationName(index), reason),
          errdetail("Its answers are exact, but slow."));
}

/* Says whether the candidates were deep enough. The misses beyond them are fewer than the hits of
 * their later half, since each further stretch has fewer. */
static bool rerank(const Search* search, const char* vector, Answer* answer) {
  const int k = search->k;
  if (search->work) search->work->rows_reranked += answer->count;
  const int late =
      measure_hits(search->index, &search->meta.shape, search->clock, vector, k, answer);
  if (answer->is_complete) return true;
  answer->count = Min(answer->count, k);
  return settings.rerank_factor != 0 || late <= 2 * (1 - settings.recall) * k;
}

/* Gives false if it is the pages that must answer. */
static bool answer_batch(Batch* batch, Answer* answers) {
  Search* search = batch->search;
  const Reply reply = converse_persistently(search_cache, batch);
  if (reply.outcome != OUTCOME_OK) {
    warn_of_slow_search(search->index, reply.body);
    if (search->work) strlcpy(search->work->fallback, reply.body, sizeof search->work->fallback);
    return false;
  }
  const SearchSummary summary = *summary_in(reply);
  count_work(search->work, &summary);
  if (summary.awaits_vectors) load_in_background(search->index);
  if (summary.hits_each == 0) return false;
  search->largest_component = summary.largest_component;
  for (int i = 0; i < batch->count; ++i) {
    const Question* question = &batch->questions[i];
    answers[i] = answer_in(reply, search, batch->count, i, breadth_of_batch(batch));
    if (summary.form != FORM_CODES || rerank(search, question->vector, &answers[i])) continue;
    Batch deeper = {search, question, 1, Min(summary.hits_each * kDepthGrowth, kMostK)};
    if (deeper.depth > summary.hits_each && !answer_batch(&deeper, &answers[i])) return false;
  }
  return true;
}

int search_round(Search* search, const Question* questions, int count, Answer* answers) {
  if (!search->uses_pages && search->meta.rows > 0) {
    const int hits = Max(search->k, breadth_of(search).rerank);
    Batch batch = {search, questions, count_fitting(search, questions, count, hits), 0};
    if (answer_batch(&batch, answers)) return batch.count;
  }
  if (search->work) ++search->work->page_searches;
  search->uses_pages = true;
  search->k = Max(search->k, kMostK); /* fewer would cost as much */
  answers[0] = search_pages(search->index, &search->meta, questions[0], search->k);
  return 1;
}
