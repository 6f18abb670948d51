/* Single pages, which are not trusted. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_PAGE_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_PAGE_H

#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/pages/layout.h"

void report_damage(Relation index, const char* detail) __attribute__((noreturn));

/* Makes an empty page, and gives its contents. */
void* init_page(Page page, PageKind kind);

Buffer pin_page(Relation index, BlockNumber block);

/* Refuses a locked page that is not a sound one of this kind. */
void check_page(Relation index, Buffer buffer, PageKind kind);

/* Locks a pinned buffer for reading, and gives its contents. */
const void* lock_contents(Relation index, Buffer buffer, PageKind kind);

/* Pins and locks a page for reading, and gives its contents. The caller releases `buffer`. */
const void* read_page(Relation index, BlockNumber block, PageKind kind, Buffer* buffer);

static inline int count_attributes(Relation index) {
  return IndexRelationGetNumberOfKeyAttributes(index) - 1;
}

/* With `shape` NULL, that of the blanks. */
static inline Layout layout_of(Relation index, const Shape* shape) {
  return make_layout(shape ? vector_bytes(shape) : 0, count_attributes(index));
}

/* A row on its way into the index. */
typedef struct Row {
  ItemPointerData tid;
  const char* vector; /* NULL for a blank */
  Attributes attributes;
} Row;

Meta read_meta(Relation index);
void read_meta_page(Relation index, MetaPage* copy);
Blanks read_blanks(Relation index);
void read_ledger(Relation index, BlockNumber block, SlotPage* copy);

#endif
