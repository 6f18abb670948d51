#include "plugins/postgres/search/request.h"

#include "lib/stringinfo.h"

#include "plugins/common/distance.h"
#include "plugins/postgres/client/sync.h"

enum { kMostHitsOfBatch = 1 << 20, kMostBytesOfBatch = 64 << 20 };

static size_t bytes_of_filter(const Filter* filter) {
  if (!filter) return 0;
  return filter->count * sizeof(gpuann_condition) + filter->member_count * sizeof(int64);
}

int count_fitting(const Search* search, const Question* questions, int count, int k) {
  size_t bytes = 0;
  int fitting = 0;
  while (fitting < Min(count, kMostHitsOfBatch / k) && bytes < kMostBytesOfBatch) {
    bytes += vector_bytes(&search->meta.shape) + bytes_of_filter(questions[fitting++].filter);
  }
  return fitting;
}

static int count_predicates(const Question* questions, int count) {
  for (int i = 1; i < count; ++i) {
    if (questions[i].filter != questions[0].filter) return count;
  }
  return questions[0].filter ? 1 : 0;
}

static void append_bytes(StringInfo body, const void* bytes, size_t size) {
  if (size > 0) appendBinaryStringInfoNT(body, bytes, (int)size);
}

/* Gives the number of their members. */
static int append_predicates(StringInfo body, const Question* questions, int count) {
  int64 offset = 0;
  int members = 0;
  append_bytes(body, &offset, sizeof offset);
  for (int i = 0; i < count; ++i) {
    if (questions[i].filter) offset += questions[i].filter->count;
    append_bytes(body, &offset, sizeof offset);
  }
  for (int i = 0; i < count; ++i) {
    const Filter* filter = questions[i].filter;
    if (filter) append_bytes(body, filter->conditions, filter->count * sizeof(gpuann_condition));
  }
  for (int i = 0; i < count; ++i) {
    const Filter* filter = questions[i].filter;
    if (!filter) continue;
    append_bytes(body, filter->members, filter->member_count * sizeof(int64));
    members += filter->member_count;
  }
  return members;
}

Reply ask_for_hits(const Search* search, const Question* questions, int count, Breadth breadth) {
  SearchRequest request = {.key = cache_key(search->index, &search->meta),
                           .clock = search->clock,
                           .count = count,
                           .predicates = count_predicates(questions, count),
                           .allowed = search->allowed ? search->allowed_count : -1,
                           .wants_report = search->work != NULL,
                           .breadth = breadth};
  StringInfoData predicates;
  initStringInfo(&predicates);
  request.members = append_predicates(&predicates, questions, request.predicates);
  const size_t bytes = vector_bytes(&search->meta.shape);
  char* vectors = palloc(count * bytes);
  for (int i = 0; i < count; ++i) memcpy(vectors + i * bytes, questions[i].vector, bytes);

  const Reply reply =
      ask(REQUEST_SEARCH, PARTS(PART(&request, sizeof request), WHOLE(predicates),
                                PART(search->allowed, search->allowed_count * sizeof(int64)),
                                PART(vectors, count * bytes)));
  pfree(vectors);
  pfree(predicates.data);
  if (reply.outcome != OUTCOME_OK || reply.size < sizeof(SearchSummary)) {
    return expect_size(reply, sizeof(SearchSummary));
  }
  const size_t hits = (size_t)count * summary_in(reply)->hits_each;
  return expect_size(reply, sizeof(SearchSummary) + hits * (sizeof(int64) + sizeof(float)));
}

Answer answer_in(Reply reply, const Search* search, int count, int question, Breadth breadth) {
  const int most = summary_in(reply)->hits_each;
  const int64* all_ids = (const int64*)(summary_in(reply) + 1);
  const int64* ids = all_ids + (size_t)question * most;
  const float* distances = (const float*)(all_ids + (size_t)count * most) + (size_t)question * most;
  Hit* hits = palloc_array(Hit, most);
  int found = 0;
  for (; found < most && ids[found] >= 0; ++found) {
    hits[found] = (Hit){ids[found], plugin_distance(search->meta.shape.metric, distances[found])};
  }
  const bool gets_all_if_there = breadth.probes == 0;
  return (Answer){hits, found, gets_all_if_there && found < most};
}
