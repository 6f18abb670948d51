/* What an index holds for a row of its table. */
#ifndef GPUANN_PLUGINS_POSTGRES_INDEX_ROW_H
#define GPUANN_PLUGINS_POSTGRES_INDEX_ROW_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"

/* Makes the row from the values of the index's columns. Gives false if the index has no place for
 * it. */
bool form_row(Relation index, const Meta* meta, const ItemPointerData* tid, const Datum* values,
              const bool* nulls, Row* row);

#endif
