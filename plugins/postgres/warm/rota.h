/* The supervisor's passes over the databases that have indexes in use, with one warmer at a time.
 * There is one when the search process starts, and one after each gpuann.warm_interval. On a
 * primary the later ones visit only databases in which such an index was dropped or rebuilt. */
#ifndef GPUANN_PLUGINS_POSTGRES_WARM_ROTA_H
#define GPUANN_PLUGINS_POSTGRES_WARM_ROTA_H

#include "postgres.h"

/* Takes the next step, if one is due, and never waits. */
void tend_rota(void);

#endif
