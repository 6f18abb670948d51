/* The options of an index, which WITH (...) gives. */
#ifndef GPUANN_PLUGINS_POSTGRES_OPTIONS_H
#define GPUANN_PLUGINS_POSTGRES_OPTIONS_H

#include "postgres.h"

#include "utils/relcache.h"

#include "plugins/postgres/pages/layout.h"

enum { kMostLists = 1 << 20 };

void define_index_options(void);

bytea* parse_index_options(Datum options, bool validate);

/* Refuses options that do not suit vectors of this shape. */
void check_index_options(Relation index, const Shape* shape);

/* Whether the search process is to hold codes alone, even if the vectors would fit. */
bool leaves_vectors_in_pages(Relation index);

/* The options of the index, as the library takes them. */
gpuann_index_options library_options(Relation index, const Meta* meta);

#endif
