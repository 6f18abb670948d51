/* Writing a new index, from any number of processes, in whole pages that pass by shared buffers.
 *
 * The file comes before the WAL, which is safe in an index that is not yet in use: a checkpoint
 * that starts after a page's record syncs its write, and recovery from an earlier one replays it.
 */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_BULK_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_BULK_H

#include "postgres.h"

#include "port/atomics.h"

#include "plugins/postgres/pages/page.h"

/* What the writers of one index share, under its extension lock. It starts as zeros. */
typedef struct BulkTotals {
  BlockNumber first_ledger;
  BlockNumber first_vacant;
  BlockNumber end; /* of the pages that they have written */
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
void create_empty_index(Relation index, ForkNumber fork, const Shape* shape, uint32 version);

BulkWriter create_bulk_writer(Relation index, BulkTotals* totals);
void write_row(BulkWriter* writer, const ItemPointerData* tid, const char* vector);
void flush_rows(BulkWriter* writer);

/* These two follow once every writer has flushed, in any order. */

/* Enters the rows in the metapage. */
void publish_totals(Relation index, const BulkTotals* totals);

/* Logs the written pages. Any number of processes share the work by `taken`, which starts as 0. */
void log_written_pages(Relation index, const BulkTotals* totals, pg_atomic_uint64* taken);

#endif
