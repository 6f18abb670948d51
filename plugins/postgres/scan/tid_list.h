/* Lists of the table's rows: those of another index's bitmap, or this one's blanks. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_TID_LIST_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_TID_LIST_H

#include "postgres.h"

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "plugins/postgres/search/search.h"

/* Encoded TIDs, in the current memory context. */
typedef struct TidList {
  int64* tids;
  int64 count;
  int64 room;
} TidList;

/* A bitmap scan that the planner found worthwhile for the table's conditions, or NULL. */
Path* find_bitmap_path(PlannerInfo* root, RelOptInfo* table);

/* The part of that path's plan that makes the bitmap. */
Plan* bitmap_of_plan(Plan* plan);

/* Runs it, and lists its rows in ascending order. Gives false if they would outgrow work_mem. */
bool list_bitmap(PlanState* bitmap, bool has_run, TidList* list);

/* Makes the search's later rounds find only those rows. This reads every ledger. */
void allow_only(Search* search, const TidList* list);

/* Those that pass `filter`, which may be NULL. */
TidList list_blanks(Relation index, const Filter* filter);

#endif
