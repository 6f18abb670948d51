/* Conditions in WHERE, or in a policy, that the index can apply inside its search.
 *
 * The scan still tests each of them on the table's row, so a filter may pass too much. Making one
 * calls none of the user's functions on a row, so it can leak nothing that a policy hides. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_CLAUSES_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_CLAUSES_H

#include "postgres.h"

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "plugins/postgres/filter/filter.h"

/* Three lists, which have an element for each such condition. */
typedef struct IndexClauses {
  List* conditions; /* RestrictInfos */
  List* operands;   /* what its column is compared with, which is the same for every row */
  List* tests;      /* how, as a list of integers */
} IndexClauses;

IndexClauses find_index_clauses(IndexOptInfo* index);

/* `operands` has the states of those expressions. Gives NULL if every row passes. */
const Filter* evaluate_index_clauses(Relation index, List* tests, List* operands,
                                     ExprContext* context);

#endif
