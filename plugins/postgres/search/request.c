#include "plugins/postgres/search/request.h"

#include "lib/stringinfo.h"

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
static int64 append_predicates(StringInfo body, const Question* questions, int count) {
  int64 offset = 0;
  int64 members = 0;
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
                           .breadth = breadth};
  StringInfoData predicates;
  initStringInfo(&predicates);
  request.members = append_predicates(&predicates, questions, request.predicates);
  const size_t bytes = vector_bytes(&search->meta.shape);
  char* vectors = palloc(count * bytes);
  for (int i = 0; i < count; ++i) memcpy(vectors + i * bytes, questions[i].vector, bytes);

  const Reply reply = ask(
      REQUEST_SEARCH, PARTS(PART(&request, sizeof request), PART(predicates.data, predicates.len),
                            PART(search->allowed, search->allowed_count * sizeof(int64)),
                            PART(vectors, count * bytes)));
  pfree(vectors);
  pfree(predicates.data);
  const size_t hit_bytes = (sizeof(int64) + sizeof(float)) * count * breadth.k;
  return expect_size(reply, hit_bytes + sizeof search->largest_component);
}
