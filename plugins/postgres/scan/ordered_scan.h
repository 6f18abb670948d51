/* The plan node GpuannScan: every row of a table that passes its conditions, by distance.
 *
 * It is a custom scan, since an index scan sees neither LIMIT nor WHERE, and has no way to the rows
 * that the index leaves out. Its order is exact, so any plan may rest on it, unless a GpuannTopK
 * above has undertaken to sort its rows, or the user has asked for relaxed_order. It is then only
 * roughly in order, but still gives every row if it is pulled to its end, unless the TopK has a
 * fallback. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_ORDERED_SCAN_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_ORDERED_SCAN_H

#include "postgres.h"

#include "nodes/extensible.h"

#include "plugins/postgres/scan/clauses.h"
#include "plugins/postgres/scan/rounds.h"

void register_ordered_scan(void);

/* `model` is an index path that gives the costs and the order. `distance` and `clauses` are of its
 * index. `bitmap` is from find_bitmap_path, and may be NULL. */
Path* create_ordered_scan_path(const IndexPath* model, Expr* distance, const IndexClauses* clauses,
                               Path* bitmap);

/* What tells a scan from all others, as a path and at run time. 0 for any other kind of path. */
int number_of_scan(const Path* path);

/* Lets the scans with these numbers, in the tree of `node`, give their rows in rough order. */
void place_demand(PlanState* node, List* numbers, Demand* demand);

#endif
