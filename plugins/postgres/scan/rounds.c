#include "plugins/postgres/scan/rounds.h"

#include <math.h>

#include "access/tableam.h"
#include "utils/float.h"

#include "plugins/postgres/pages/prefetch.h"
#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/search/exact.h"
#include "plugins/postgres/vector.h"

enum {
  /* A sort on a second key reads one row too many, and the last hit may be held back as a tie. */
  kSpareHits = 2,
  /* Measuring so many is little beside a pass over every vector. */
  kFirstExactHits = 128,
  /* A row that is fetched by its TID costs about as much as this many in a scan of the table. */
  kFetchCost = 8,
  /* With its share of the search, as much as so many pages, or rows, that a scan rejects. */
  kPagesPerHit = 16,
  kRejectedRowsPerHit = 256,
  /* A hit costs about as much as this many rows of a bitmap, and a row of the table as this many
   * slots of a ledger, for each kilobyte of its vector and one more. */
  kBitmapRowsPerHit = 16,
  kSlotsPerKilobyte = 40,
  /* Any search costs about as much as this many rows of a bitmap, or slots of a ledger. */
  kBitmapRowsPerSearch = 4096,
  kSlotsPerSearch = 1 << 14,
  /* A bitmap is likely to have far fewer rows than was expected if no hit has passed. */
  kFruitlessDiscount = 16,
  kLeastNarrowing = 3
};

/* Before any hit has passed. */
static const double kPassesPresumed = 0.25;

Rounds begin_rounds(Relation index, Relation table, Question question, const Demand* demand,
                    Reach reach) {
  const int64 wanted = demand ? Min(demand->wanted, kMostK) + kSpareHits : kFirstExactHits;
  Search search = begin_search(index, (int)wanted);
  search.must_be_exact = !demand;
  return (Rounds){.question = question,
                  .demand = demand,
                  .reach = reach,
                  .table = table,
                  .table_rows = fmax(table->rd_rel->reltuples, (double)search.meta.rows),
                  .bitmap_rows = get_float8_infinity(),
                  .search = search,
                  .first_k = search.k,
                  .is_ready = true,
                  .horizon = -get_float8_infinity(),
                  .offered = create_key_set()};
}

static double find_horizon(const Rounds* self) {
  const Search* search = &self->search;
  const Answer* answer = &self->answer;
  if (answer->is_complete) return get_float8_infinity();
  if (answer->count == 0) return self->horizon;
  const double last = answer->hits[answer->count - 1].distance;
  if (search->uses_pages) return last;
  return least_distance(&search->meta.shape, self->question.vector, search->largest_component,
                        last);
}

static void hold_back_from(Answer* answer, double distance) {
  while (answer->count > 0 && float8_ge(answer->hits[answer->count - 1].distance, distance)) {
    --answer->count;
  }
}

static void run_round(Rounds* self) {
  Search* search = &self->search;
  Answer* answer = &self->answer;
  search_round(search, &self->question, 1, answer);
  ++self->count;
  self->next = 0;
  self->is_ready = false;
  self->is_last = answer->is_complete || search->uses_pages;
  self->horizon = find_horizon(self);

  if (!self->demand && !search->uses_pages && isinf(search->largest_component)) {
    /* A tiny vector may belong before any of these rows. */
    *answer = (Answer){0};
    self->horizon = -get_float8_infinity();
    self->is_last = true;
  } else if (!self->demand && !search->uses_pages) {
    measure_hits(search->index, &search->meta.shape, search->clock, self->question.vector,
                 search->k, answer);
    if (!answer->is_complete) hold_back_from(answer, self->horizon);
  } else if (self->demand && self->demand->has_second_key && !answer->is_complete &&
             answer->count > 0) {
    hold_back_from(answer, answer->hits[answer->count - 1].distance);
  }
}

/* Version 1 has no rows for zero vectors. A search of the pages puts the NaN of a tiny one last. */
static bool may_owe_nan(const Rounds* self) {
  const Search* search = &self->search;
  return search->meta.shape.metric == GPUANN_METRIC_COSINE &&
         (!keeps_blanks(&search->meta) || (search->uses_pages && !self->answer.is_complete));
}

/* All the rounds together may cost as much as a scan of the table would, so that where they fail
 * the query takes at most twice as long as that scan. Its cost is mostly in the distances of the
 * rows that pass, if many do. */
static bool is_worthwhile(const Rounds* self) {
  const double hits = self->search.k;
  if (self->search.uses_pages || hits * kFetchCost >= self->table_rows) return false;
  const double offered = self->offered->members;
  const double passing =
      self->table_rows * ((double)self->passed + kPassesPresumed) / (offered + 1);
  const double pages = RelationGetNumberOfBlocks(self->table);
  return offered + hits <= passing + pages / kPagesPerHit + self->table_rows / kRejectedRowsPerHit;
}

/* Whether the rounds so far, and the next, cost about as much. */
static bool is_bitmap_due(const Rounds* self) {
  const double searches = (self->count + 1.0) * kBitmapRowsPerSearch;
  const double discount = self->count > 0 && self->passed == 0 ? kFruitlessDiscount : 1;
  return searches * discount + (double)self->search.k * kBitmapRowsPerHit >= self->bitmap_rows;
}

static Offer widen_rounds(Rounds* self) {
  Search* search = &self->search;
  if (self->is_last) {
    return self->answer.is_complete && keeps_blanks(&search->meta) ? OFFER_BLANKS : OFFER_TABLE;
  }
  if (is_bitmap_due(self)) return OFFER_BITMAP;
  widen_search(search);
  if (is_worthwhile(self)) return OFFER_ROW;
  return isinf(self->bitmap_rows) ? OFFER_TABLE : OFFER_BITMAP;
}

/* Gives OFFER_ROW if the search is ready for another round. */
static Offer prepare_round(Rounds* self) {
  Search* search = &self->search;
  if (self->count == 0 && is_bitmap_due(self)) return OFFER_BITMAP;
  if (self->is_ready) return search->k <= kMostK ? OFFER_ROW : OFFER_TABLE;
  const bool has_passed_bound = self->horizon > self->reach.radius;
  if (!has_passed_bound) return widen_rounds(self);
  const bool wants_nan = !self->reach.excludes_nan;
  if (wants_nan && may_owe_nan(self)) return OFFER_TABLE;
  if (is_exact(search) || self->answer.is_complete) {
    const bool has_zeros = search->meta.shape.metric == GPUANN_METRIC_COSINE;
    return wants_nan && has_zeros && keeps_blanks(&search->meta) ? OFFER_BLANKS : OFFER_END;
  }
  /* The answer is short so far, and the rows that the index missed could make it up. */
  confirm_search(search);
  return OFFER_ROW;
}

bool is_bitmap_narrow(const Rounds* self, const TidList* rows) {
  return (double)rows->count * kLeastNarrowing <= self->table_rows;
}

bool take_bitmap(Rounds* self, const TidList* rows) {
  Search* search = &self->search;
  self->bitmap_rows = get_float8_infinity();
  if (!rows) return true;
  const int64 kilobytes = 1 + (int64)vector_bytes(&search->meta.shape) / 1024;
  if (rows->count * kilobytes * kSlotsPerKilobyte <= search->meta.rows + kSlotsPerSearch)
    return false;
  allow_only(search, rows);
  search->k = self->first_k;
  search->uses_pages = false;
  self->is_ready = true;
  return true;
}

/* Takes as many of the answer's hits as are sure to be wanted. */
static void look_ahead(Rounds* self) {
  const int64 missing = self->demand ? self->demand->wanted - self->passed : 1;
  const int most = (int)Max(1, Min(missing, kMostRowsAhead));
  int64 ids[kMostRowsAhead];
  int count = 0;
  while (count < most && self->next < self->answer.count) {
    ids[count] = self->answer.hits[self->next++].id;
    count += add_key(self->offered, ids[count]);
  }
  RowsAhead* ahead = &self->ahead;
  if (count > 1) prefetch_rows(self->search.index, ids, count);
  find_rows(self->search.index, self->search.clock, ids, count, ahead->tids);

  const bool prefetches = count > 1 && self->table->rd_tableam == GetHeapamTableAmRoutine();
  ahead->count = ahead->next = 0;
  for (const ItemPointerData* tid = ahead->tids; tid < ahead->tids + count; ++tid) {
    if (!ItemPointerIsValid(tid)) continue;
    ahead->pages[ahead->count] =
        prefetches ? prefetch_page(self->table, ItemPointerGetBlockNumber(tid)) : NULL;
    ahead->tids[ahead->count++] = *tid;
  }
}

Offer next_offer(Rounds* self, ItemPointer tid) {
  RowsAhead* ahead = &self->ahead;
  for (;;) {
    while (ahead->next == ahead->count && self->next < self->answer.count) look_ahead(self);
    if (ahead->next < ahead->count) {
      *tid = ahead->tids[ahead->next++];
      const int coming = ahead->next;
      if (coming < ahead->count) prefetch_tuple(ahead->pages[coming], ahead->tids[coming].ip_posid);
      return OFFER_ROW;
    }
    const Offer offer = prepare_round(self);
    if (offer != OFFER_ROW) return offer;
    run_round(self);
  }
}
