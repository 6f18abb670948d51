/* The gpuann.* settings, and the options of an index. */
#ifndef GPUANN_PLUGINS_POSTGRES_SETTINGS_H
#define GPUANN_PLUGINS_POSTGRES_SETTINGS_H

#include "postgres.h"

#include "utils/relcache.h"

#include "plugins/postgres/shape.h"

typedef enum ScanOrder { ORDER_RELAXED, ORDER_STRICT } ScanOrder;

/* A number that is 0 asks for the default. */
typedef struct Settings {
  int probes;
  int rerank_factor;
  int order; /* a ScanOrder */
  char* devices;
  int gpu_megabytes;
  int host_megabytes;
  int threads;
} Settings;

extern Settings settings;

void define_settings(void);
void define_index_options(void);

bytea* parse_index_options(Datum options, bool validate);

/* Refuses options that do not suit vectors of this shape. */
void check_index_options(Relation index, const Shape* shape);

/* The options of the index, as the library takes them. */
gpuann_index_options library_options(Relation index, const Shape* shape);

#endif
