/* Finding out that a table has no zero vectors, once they are gone or if nobody has looked. */
#ifndef GPUANN_PLUGINS_POSTGRES_INDEX_ZERO_SEARCH_H
#define GPUANN_PLUGINS_POSTGRES_INDEX_ZERO_SEARCH_H

#include "postgres.h"

#include "access/genam.h"

/* Brings the metapage's ZeroNote up to date. It needs VACUUM's lock on the table. */
void review_zeros(const IndexVacuumInfo* vacuum);

#endif
