/* Adding and removing rows. Each writer of a row locks a ledger of its own, so they take turns only
 * for the record that changes the metapage. Readers wait for neither lock. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_WRITING_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_WRITING_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"

void insert_row(Relation index, const Shape* shape, const Row* row);

/* Frees `count` slots of one ledger, for later rows to use. `shape` is NULL for blanks. */
void remove_rows(Relation index, const Shape* shape, BlockNumber block, const int* slots,
                 int count);

#endif
