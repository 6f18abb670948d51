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

typedef struct BulkChain {
  BlockNumber first_ledger;
  BlockNumber first_vacant;
  int64 rows;
} BulkChain;

/* What the writers of one index share, under its extension lock. It starts as zeros. */
typedef struct BulkTotals {
  BulkChain vectors;
  BulkChain blanks;
  BlockNumber end; /* of the pages that they have written */
} BulkTotals;

/* Gathers a ledger and its pages, and writes them when it is full. */
typedef struct BulkWriter {
  Relation index;
  Layout layout;
  BulkTotals* totals;
  BulkChain* chain;
  PGIOAlignedBlock* pages; /* the ledger first, whose links are places here until it is written */
  int page_count;
} BulkWriter;

/* Writes the metapage of an index with no rows. */
void create_empty_index(Relation index, ForkNumber fork, const Shape* shape);

/* With `shape` NULL it writes blanks. */
BulkWriter create_bulk_writer(Relation index, const Shape* shape, BulkTotals* totals);
void write_row(BulkWriter* writer, const Row* row);
void flush_rows(BulkWriter* writer);

/* These two follow once every writer has flushed, in any order. */

/* Enters the rows in the metapage. */
void publish_totals(Relation index, const BulkTotals* totals);

/* Logs the written pages. Any number of processes share the work by `taken`, which starts as 0. */
void log_written_pages(Relation index, const BulkTotals* totals, pg_atomic_uint64* taken);

/* As write_codes, for a ledger that has no code pages, once the totals are published. */
void write_first_codes(Relation index, BlockNumber block, Codes codes, const char* records,
                       size_t record_bytes, int slots);

#endif
