/* A search of one index, in rounds that each find more rows. Every round starts
 * afresh, so the search process keeps nothing between them. A round of more than kMostK hits reads
 * the pages themselves, and so does any that the search process cannot serve.
 *
 * Where that process holds codes alone it gives candidates, which are re-ranked here from the
 * pages. If many of the best came late among them, more are likely to lie beyond, and the search
 * goes deeper. */
#ifndef GPUANN_PLUGINS_POSTGRES_SEARCH_SEARCH_H
#define GPUANN_PLUGINS_POSTGRES_SEARCH_SEARCH_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"
#include "plugins/postgres/search/hits.h"
#include "plugins/postgres/search/work.h"

enum {
  /* The same for every small LIMIT, so that the library can merge the searches. */
  kFewestHits = 12,
  kMostK = 1 << 16
};

typedef struct Search {
  Relation index;
  Meta meta;    /* as of this round */
  uint64 clock; /* at its start: later rows are newer than the caller's snapshot */
  int k;
  const int64* allowed; /* if it is set, the ids of all the rows that are wanted, ascending */
  int64 allowed_count;
  bool is_first_round;
  bool must_be_exact;
  float largest_component; /* of any row, as the search process last gave it */
  bool uses_pages;
  Work* work; /* NULL unless that is to be counted */
} Search;

/* The first round finds at least `k` rows, unless gpuann.probes leaves it fewer. */
Search begin_search(Relation index, int k);

/* Answers the first of `count` questions, and as many more as suit one batch. Gives how many. The
 * hits are in the current memory context. */
int search_round(Search* search, const Question* questions, int count, Answer* answers);

/* Whether the present round misses no row. */
bool is_exact(const Search* search);

/* Each begins another round: for more rows, or for as many again with none missed. */
void widen_search(Search* search);
void confirm_search(Search* search);

#endif
