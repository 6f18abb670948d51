#include "plugins/postgres/search/search.h"

#include <limits.h>

#include "access/xact.h"

#include "plugins/common/distance.h"
#include "plugins/postgres/client/sync.h"
#include "plugins/postgres/search/exact.h"
#include "plugins/postgres/search/request.h"
#include "plugins/postgres/settings.h"

enum {
  kHitGrowth = 4,
  kExactHitGrowth = 8, /* since each round passes over every vector */
  /* Other indexes can push a cache out again between its loading and its use. */
  kMostSyncs = 4
};

typedef struct Batch {
  Search* search;
  const Question* questions;
  int count;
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

static Reply ask_for_batch(const Batch* batch) {
  return ask_for_hits(batch->search, batch->questions, batch->count, breadth_of(batch->search));
}

static Reply search_cache(void* argument) {
  const Batch* batch = argument;
  Search* search = batch->search;
  Reply reply = ask_for_batch(batch);
  for (int syncs = 0; reply.outcome == OUTCOME_BEHIND && syncs < kMostSyncs; ++syncs) {
    search->meta = read_meta(search->index);
    reply = sync_cache(search->index, &search->meta, MODEL_CURRENT);
    if (reply.outcome == OUTCOME_OK) reply = ask_for_batch(batch);
  }
  return reply;
}

static void unpack_hits(const Batch* batch, const char* body, Answer* answers) {
  Search* search = batch->search;
  const int slots = batch->count * search->k;
  const int64* ids = (const int64*)body;
  const float* distances = (const float*)(ids + slots);
  search->largest_component = distances[slots];
  const bool gets_k_if_there = breadth_of(search).probes == 0;

  Hit* hits = palloc_array(Hit, slots);
  for (int query = 0; query < batch->count; ++query) {
    const int first = query * search->k;
    int end = first;
    for (; end < first + search->k && ids[end] >= 0; ++end) {
      hits[end] = (Hit){ids[end], plugin_distance(search->meta.shape.metric, distances[end])};
    }
    answers[query] =
        (Answer){hits + first, end - first, gets_k_if_there && end - first < search->k};
  }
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

int search_round(Search* search, const Question* questions, int count, Answer* answers) {
  if (!search->uses_pages && search->meta.rows > 0) {
    Batch batch = {search, questions, count_fitting(search, questions, count, search->k)};
    const Reply reply = converse_persistently(search_cache, &batch);
    if (reply.outcome == OUTCOME_OK) {
      unpack_hits(&batch, reply.body, answers);
      return batch.count;
    }
    warn_of_slow_search(search->index, reply.body);
  }
  search->uses_pages = true;
  search->k = Max(search->k, kMostK); /* fewer would cost as much */
  answers[0] = search_pages(search->index, &search->meta, questions[0], search->k);
  return 1;
}
