/* Changing pages, under generic WAL. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_CHANGE_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_CHANGE_H

#include "postgres.h"

#include "access/generic_xlog.h"

#include "plugins/postgres/pages/page.h"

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
MetaPage* change_whole_meta_page(Change* change); /* also what release 1.0 did not have */
void* change_page(Change* change, BlockNumber block, PageKind kind);

/* Adds a page to the index, and stores its number in `link`. It needs change_meta first. */
void* add_page(Change* change, PageKind kind, BlockNumber* link);

/* Makes an empty page of one that the metapage counts already, and that may lie past the file's
 * end. */
void* renew_page(Change* change, BlockNumber block, PageKind kind);

void finish_change(Change* change);

#endif
