/* Conditions in WHERE that no row beyond some distance can pass. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_BOUNDS_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_BOUNDS_H

#include "postgres.h"

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

bool is_same_for_every_row(Expr* expression);

/* If `expression` is the index's distance from a vector that is the same for every row, gives the
 * expression of that vector. */
Expr* query_of_distance(IndexOptInfo* index, Expr* expression);

/* The bounds among the table's conditions, as a list of expressions for evaluate_bounds. */
List* find_bounds(IndexOptInfo* index);

typedef struct Reach {
  double radius;     /* no row that is farther passes; infinite if there is no bound */
  bool is_empty;     /* no row passes at all */
  bool excludes_nan; /* NaN is above every number, so it passes `1 - distance > 0.8` */
} Reach;

/* `bounds` has the states of find_bounds's expressions. A bound counts only if it is on the
 * distance from `query`, which the planner cannot tell of two parameters or two subqueries. */
Reach evaluate_bounds(List* bounds, NullableDatum query, ExprContext* context);

#endif
