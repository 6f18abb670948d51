/* The metapage's note of whether the table has zero vectors, in an index that keeps no blanks. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_ZEROS_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_ZEROS_H

#include "postgres.h"

#include "plugins/postgres/pages/page.h"

/* If it gives false, no snapshot that was taken before the call sees a row which the index left out
 * for its zero vector. */
bool may_have_zeros(Relation index);

/* Invalid if the note names no row. */
ItemPointerData read_zero_example(Relation index);

/* `tid` is already in the table, and is the first of its HOT chain. */
void note_zero(Relation index, const ItemPointerData* tid);

/* VACUUM calls these two in turn, around a search of the table that finds none. The second does
 * nothing if a zero vector has been noted since the first. */
void forget_zero_example(Relation index);
void note_no_zeros(Relation index);

#endif
