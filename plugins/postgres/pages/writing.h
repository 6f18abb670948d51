/* Adding and removing rows. Writers take turns, which readers do not wait for. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_WRITING_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_WRITING_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"

void insert_row(Relation index, const ItemPointerData* tid, const char* vector);

/* Frees `count` slots of one ledger, for later rows to use. */
void remove_rows(Relation index, BlockNumber block, const int* slots, int count);

#endif
