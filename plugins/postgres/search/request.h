/* Asking the search process for the hits of a batch of questions. */
#ifndef GPUANN_PLUGINS_POSTGRES_SEARCH_REQUEST_H
#define GPUANN_PLUGINS_POSTGRES_SEARCH_REQUEST_H

#include "postgres.h"

#include "plugins/postgres/client/connection.h"
#include "plugins/postgres/search/search.h"

/* How many of `count` questions one request for `k` hits each can hold. */
int count_fitting(const Search* search, const Question* questions, int count, int k);

/* Within a conversation. A good reply has all that REQUEST_SEARCH promises. */
Reply ask_for_hits(const Search* search, const Question* questions, int count, Breadth breadth);

static inline const SearchSummary* summary_in(Reply reply) {
  return (const SearchSummary*)reply.body;
}

/* Of one of the `count` questions, in the current memory context. */
Answer answer_in(Reply reply, const Search* search, int count, int question, Breadth breadth);

#endif
