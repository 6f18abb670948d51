/* Giving an index its first model, or one that suits the rows that it has now, and their codes.
 *
 * A failure of the search process, or a full disk, is only a warning, since the index is right with
 * any model or none, and with any of its codes. */
#ifndef GPUANN_PLUGINS_POSTGRES_INDEX_TRAINING_H
#define GPUANN_PLUGINS_POSTGRES_INDEX_TRAINING_H

#include "postgres.h"

#include "utils/relcache.h"

/* A build calls these in turn. The first changes no page of a row, which may be waiting to be
 * logged. */
void train_new_index(Relation index);
void load_new_index(Relation index, int workers);

/* Does whatever is due. The caller holds a lock on the table that conflicts with VACUUM's. */
void maintain_index(Relation index);

#endif
