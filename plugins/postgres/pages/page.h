/* Reading single pages, which are not trusted, and changing them under generic WAL. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_PAGE_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_PAGE_H

#include "postgres.h"

#include "access/generic_xlog.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "plugins/postgres/pages/layout.h"

void report_damage(Relation index, const char* detail) __attribute__((noreturn));

/* Makes an empty page, and gives its contents. */
void* init_page(Page page, PageKind kind);

/* Locks a pinned buffer for reading, and gives its contents. */
const void* lock_contents(Relation index, Buffer buffer, PageKind kind);

/* Pins and locks a page for reading, and gives its contents. The caller releases `buffer`. */
const void* read_page(Relation index, BlockNumber block, PageKind kind, Buffer* buffer);

Meta read_meta(Relation index);
void read_meta_page(Relation index, MetaPage* copy);
void read_ledger(Relation index, BlockNumber block, Ledger* copy);

/* Gives the TID of each row that is there and has been since `clock`, and an invalid one for each
 * other. Sorted ids are quicker. */
void find_rows(Relation index, uint64 clock, const int64* ids, int count, ItemPointer tids);

/* One WAL record, which changes its pages together. Readers lock one page at a time, and a change
 * of several takes the metapage first, so there is no deadlock. */
typedef struct Change {
  Relation index;
  GenericXLogState* record;
  MetaPage* meta_page;
  int count;
  Buffer buffers[MAX_GENERIC_XLOG_PAGES];
} Change;

Change begin_change(Relation index);

/* Each gives contents that may be written until the change is finished. */
Meta* change_meta(Change* change);
void* change_page(Change* change, BlockNumber block, PageKind kind);

/* Adds a page to the index, and stores its number in `link`. It needs change_meta first. */
void* add_page(Change* change, PageKind kind, BlockNumber* link);

void finish_change(Change* change);

#endif
