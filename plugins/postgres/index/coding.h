/* Having the search process encode the rows that lack codes, and storing those. */
#ifndef GPUANN_PLUGINS_POSTGRES_INDEX_CODING_H
#define GPUANN_PLUGINS_POSTGRES_INDEX_CODING_H

#include "postgres.h"

#include "plugins/postgres/client/connection.h"
#include "plugins/postgres/pages/page.h"

/* Whether enough rows lack codes to be worth starting the search process. After few writes it reads
 * only the metapage. */
bool is_encoding_due(Relation index);

/* Within a conversation, for `meta`'s model, which may be the spare one. The caller holds a lock on
 * the table that conflicts with VACUUM's. */
Reply encode_rows(Relation index, const Meta* meta);

/* Likewise for an index that is being built, with up to so many parallel workers. */
Reply encode_new_index(Relation index, const Meta* meta, int workers);

#endif
