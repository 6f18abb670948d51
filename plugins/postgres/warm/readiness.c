#include "plugins/postgres/warm/readiness.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/timestamp.h"

#include "plugins/postgres/client/supervisor.h"
#include "plugins/postgres/client/sync.h"
#include "plugins/postgres/pages/codes.h"
#include "plugins/postgres/warm/warmer.h"

enum {
  kFewestPagesToWaitFor = 128, /* fewer load about as fast as a worker starts */
  kTrustMs = 1000,             /* in an answer that the index is loaded */
  kLaunchPauseMs = 1000,
  kRefusalPauseMs = 10000,
  kSelfHelpMs = 10000,
  kColdPlanMs = 10000 /* in case the load that such a plan asked for comes to nothing */
};

/* The index's rd_amcache. */
typedef struct Verdict {
  Readiness readiness;
  TimestampTz until;
} Verdict;

static ExecutorStart_hook_type next_start_hook;
static List* wishes; /* OIDs of indexes to load */
static TimestampTz next_launch;
static TimestampTz next_retry;       /* of an index that was refused */
static TimestampTz self_help_until;  /* since no worker was free, queries do the loading */
static TimestampTz cold_plans_until; /* 0 if it has kept none */

static TimestampTz in_milliseconds(int milliseconds) {
  return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

static Reply ask_for_state(void* key) {
  return expect_size(ask(REQUEST_STATE, PARTS(PART(key, sizeof(CacheKey)))), sizeof(CacheReport));
}

static void wish_for(Relation index) {
  MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
  wishes = list_append_unique_oid(wishes, RelationGetRelid(index));
  MemoryContextSwitchTo(outer);
}

void withdraw_wish(Oid index) { wishes = list_delete_oid(wishes, index); }

/* No other process sees a temporary index, or pages that this transaction has created. */
static bool must_load_itself(Relation index, const Meta* meta) {
  return meta->pages < kFewestPagesToWaitFor || RelationUsesLocalBuffers(index) ||
         index->rd_createSubid != InvalidSubTransactionId ||
         index->rd_firstRelfilelocatorSubid != InvalidSubTransactionId ||
         GetCurrentTimestamp() < self_help_until;
}

/* The times are in bytes that one process could scan meanwhile. They were measured on 10 million
 * rows with a GPU, whose start is the fixed part. */
static bool is_quick_to_load(Relation index, const Meta* meta) {
  const double rows = (double)meta->rows;
  const double load = 200e6 + 200 * rows;
  const double scan =
      rows * (double)vector_bytes(&meta->shape) / (1 + max_parallel_workers_per_gather);
  return load < scan && has_codes_in_pages(index);
}

static Readiness ask_for_readiness(Relation index) {
  const Meta meta = read_meta(index);
  CacheKey key = cache_key(index, &meta);
  Reply reply = {.outcome = OUTCOME_LOST};
  if (meta.pages >= kFewestPagesToWaitFor && !is_searcher_starting() && find_searcher()) {
    reply = converse(ask_for_state, &key);
  }
  CacheReport cache = {.state = reply.outcome == OUTCOME_LOST ? CACHE_UNLOADED : CACHE_TOO_LARGE};
  if (reply.outcome == OUTCOME_OK) cache = *(const CacheReport*)reply.body;

  if (cache.state == CACHE_LOADED) return cache.form == FORM_CODES ? READY_AS_CODES : READY;
  if (cache.state != CACHE_TOO_LARGE) {
    if (must_load_itself(index, &meta)) return READY;
    wish_for(index); /* also if it is loading, since whoever began that may have been cancelled */
    return is_quick_to_load(index, &meta) ? QUICK_TO_LOAD : NOT_LOADED;
  }
  if (GetCurrentTimestamp() >= next_retry && !RelationUsesLocalBuffers(index)) {
    next_retry = in_milliseconds(kRefusalPauseMs);
    wish_for(index);
  }
  return NOT_SERVED;
}

Readiness judge_readiness(Oid id) {
  Relation index = index_open(id, NoLock);
  Verdict verdict = index->rd_amcache ? *(const Verdict*)index->rd_amcache : (Verdict){0};
  if (GetCurrentTimestamp() >= verdict.until) {
    verdict.readiness = ask_for_readiness(index);
    verdict.until = verdict.readiness <= READY_AS_CODES ? in_milliseconds(kTrustMs) : 0;
    if (verdict.until == 0 && cold_plans_until == 0)
      cold_plans_until = in_milliseconds(kColdPlanMs);
    if (!index->rd_amcache) {
      index->rd_amcache = MemoryContextAlloc(index->rd_indexcxt, sizeof verdict);
    }
    *(Verdict*)index->rd_amcache = verdict;
  }
  index_close(index, NoLock);
  return verdict.readiness;
}

/* The supervisor comes first, or the warmers of many sessions could take every worker from it. */
static void grant_wishes(void) {
  next_launch = in_milliseconds(kLaunchPauseMs);
  if (reach_searcher() || !launch_warmer(MyDatabaseId, wishes)) {
    self_help_until = in_milliseconds(kSelfHelpMs);
    ResetPlanCache();
  }
  wishes = list_delete_first_n(wishes, Min(list_length(wishes), kMostIndexesOfWarmer));
}

void load_in_background(Relation index) {
  if (GetCurrentTimestamp() < next_launch) return;
  wish_for(index);
  grant_wishes();
}

static void start_executor(QueryDesc* query, int flags) {
  (next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
  const bool drops_wishes = wishes && (flags & EXEC_FLAG_EXPLAIN_ONLY);
  if (drops_wishes || (cold_plans_until != 0 && GetCurrentTimestamp() >= cold_plans_until)) {
    cold_plans_until = 0;
    ResetPlanCache(); /* only planning asks for a load */
  }
  if (!wishes) return;
  if (drops_wishes) {
    wishes = list_delete_first_n(wishes, list_length(wishes));
  } else if (GetCurrentTimestamp() >= next_launch) {
    grant_wishes();
  }
}

void install_readiness_hook(void) {
  next_start_hook = ExecutorStart_hook;
  ExecutorStart_hook = start_executor;
}
