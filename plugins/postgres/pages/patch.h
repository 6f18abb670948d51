/* Changing a few bytes of pages in place.
 *
 * A Change copies its pages and compares them afterwards, with their locks held, which is most of
 * what an insert costs. A Patch is told what has changed, and writes the same generic WAL record.
 */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_PATCH_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_PATCH_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"

enum { kMostPatchedPages = 2, kMostPatchedParts = 5 };

typedef struct Patch {
  Relation index;
  int page_count;
  Buffer buffers[kMostPatchedPages];
  int part_count;
  struct PatchedPart {
    int page;
    const char* bytes;
    OffsetNumber place[2]; /* its offset in the page and its size, as the record has them */
  } parts[kMostPatchedParts];
} Patch;

/* Locks a page, and gives its contents. The metapage comes first, as in a Change. */
void* patch_page(Patch* patch, BlockNumber block, PageKind kind);

/* The contents may be written only between these two, where an error is a PANIC. */
void begin_patching(void);
void finish_patch(Patch* patch);

/* For each part of those contents that may have been written. */
void note_patched(Patch* patch, const void* bytes, size_t size);

/* Unlocks the pages, in place of begin_patching. */
void drop_patch(Patch* patch);

#endif
