/* Writing a new index, from any number of processes, in whole pages that pass by shared buffers. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_BULK_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_BULK_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"

/* What the writers of one index share, under its extension lock. It starts as zeros. */
typedef struct BulkTotals {
  BlockNumber first_ledger;
  BlockNumber first_vacant;
  int64 rows;
} BulkTotals;

/* Gathers a ledger and its vector pages, and writes them when it is full. */
typedef struct BulkWriter {
  Relation index;
  Shape shape;
  BulkTotals* totals;
  PGIOAlignedBlock* pages; /* the ledger first */
  int page_count;
} BulkWriter;

/* Writes the metapage of an index with no rows. */
void create_empty_index(Relation index, ForkNumber fork, const Shape* shape);

BulkWriter create_bulk_writer(Relation index, BulkTotals* totals);
void write_row(BulkWriter* writer, const ItemPointerData* tid, const char* vector);
void flush_rows(BulkWriter* writer);

/* Enters the rows in the metapage, once every writer has flushed. */
void publish_totals(Relation index, const BulkTotals* totals);

#endif
