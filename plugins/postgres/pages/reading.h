/* Reading rows, a ledger at a time, while writers go on. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_READING_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_READING_H

#include "postgres.h"

#include "lib/stringinfo.h"

#include "plugins/postgres/filter/filter.h"
#include "plugins/postgres/pages/page.h"

enum { kBatchBytes = 8 << 20 }; /* of the rows that are worth a message */

typedef struct RowReader {
  Relation index;
  Layout layout;        /* it reads no record that has 0 bytes here */
  const Filter* filter; /* that the rows must pass, or NULL */
  uint64 after;         /* it reads the rows that came after this time, */
  uint64 until;         /* and no later than this */
  int batch_bytes;
  BufferAccessStrategy strategy;
  int count;          /* of the rows that it holds */
  StringInfoData ids; /* int64 */
  StringInfoData attributes;
  StringInfoData vectors;
  StringInfoData codes;
} RowReader;

/* With `shape` NULL it reads no vectors, and so can read blanks. */
RowReader create_row_reader(Relation index, const Shape* shape, uint64 after, uint64 until);

/* Adds up to `most` rows of `ledger`, a copy of page `block`, less those that have gone since. */
void read_rows(RowReader* reader, BlockNumber block, const SlotPage* ledger, int most);

/* Likewise for all that have codes under the model with this number, and adds those too. It takes
 * the rows out of `ledger`, so that read_rows can give the rest. */
void read_coded_rows(RowReader* reader, BlockNumber block, SlotPage* ledger, uint32 model,
                     size_t code_bytes);

/* Whether it holds enough rows to be worth a message. */
bool has_full_batch(const RowReader* reader);

void clear_rows(RowReader* reader);

/* Gives the TID of each row that is there and has been since `clock`, and an invalid one for each
 * other. Sorted ids are quicker. */
void find_rows(Relation index, uint64 clock, const int64* ids, int count, ItemPointer tids);

/* Ahead of find_rows, for ids that are not sorted. */
void prefetch_rows(Relation index, const int64* ids, int count);

/* Calls `visit` with the place in `ids` and the vector of each row that is there and has been since
 * `clock`. The vector of a row that goes meanwhile may be wrong; find_rows then gives no TID. */
void visit_vectors(Relation index, const Shape* shape, uint64 clock, const int64* ids, int count,
                   void (*visit)(void* state, int place, const char* vector), void* state);

#endif
