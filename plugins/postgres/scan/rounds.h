/* The rows that an index offers to one scan, each once, and how far it is worth asking for more.
 *
 * Each round has more rows than the last. An approximate one is sorted, but a later one can find a
 * nearer row. An exact one is in the operator's own order, and holds back the rows that rounding
 * could put behind one that it has not seen. Either way the index gives only its nearest rows, and
 * leaves the rest to a scan of the table. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_ROUNDS_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_ROUNDS_H

#include "postgres.h"

#include "plugins/postgres/scan/bounds.h"
#include "plugins/postgres/scan/key_set.h"
#include "plugins/postgres/scan/tid_list.h"

/* What a node above needs of a scan whose rows it will sort. */
typedef struct Demand {
  int64 wanted;
  bool has_second_key; /* so rows at the same distance must come together */
  /* If it has another plan: the rows that its scans may yet give. They end, unfinished, once that
   * is negative, which they also make it rather than read the whole table. */
  bool has_fallback;
  int64 allowance;
} Demand;

enum { kMostRowsAhead = 32 };

/* The rows that are to be offered next, whose pages have been asked for. */
typedef struct RowsAhead {
  int count;
  int next;
  ItemPointerData tids[kMostRowsAhead];
  Page pages[kMostRowsAhead]; /* from prefetch_page */
} RowsAhead;

typedef struct Rounds {
  Question question;
  const Demand* demand; /* NULL if the rounds are exact */
  Reach reach;
  Relation table;
  double table_rows;
  double bitmap_rows; /* that a bitmap is expected to have; infinite if there is none to try */
  Search search;
  int first_k;
  bool is_ready; /* for a round, with no widening */
  int count;
  Answer answer;
  int64 next;     /* in the answer */
  double horizon; /* no row that it left out is nearer, but for those that it missed */
  bool is_last;
  KeySet* offered;
  RowsAhead ahead;
  int64 passed; /* of those, as the scan counts them */
} Rounds;

/* All calls for one scan take their memory from the current context, and free none. */
Rounds begin_rounds(Relation index, Relation table, Question question, const Demand* demand,
                    Reach reach);

typedef enum Offer {
  OFFER_ROW,
  OFFER_BITMAP, /* the bitmap is now worth its cost; call take_bitmap */
  OFFER_TABLE,  /* the other rows are to be found in the table */
  OFFER_BLANKS, /* the other rows are the index's blanks */
  OFFER_END     /* the other rows are out of reach */
} Offer;

Offer next_offer(Rounds* rounds, ItemPointer tid);

/* Whether it leaves out enough of the table to be quicker than searching or scanning all of it. */
bool is_bitmap_narrow(const Rounds* rounds, const TidList* rows);

/* `rows` is NULL if the bitmap was too large. Gives false if they are so few that they are better
 * found in the table. */
bool take_bitmap(Rounds* rounds, const TidList* rows);

#endif
