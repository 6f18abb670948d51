/* The gpuann.* settings. */
#ifndef GPUANN_PLUGINS_POSTGRES_SETTINGS_H
#define GPUANN_PLUGINS_POSTGRES_SETTINGS_H

#include "postgres.h"

typedef enum ScanOrder { ORDER_RELAXED, ORDER_STRICT } ScanOrder;

/* A number that is 0 asks for the default. */
typedef struct Settings {
  int probes;
  int rerank_factor;
  double recall;
  int order; /* a ScanOrder */
  char* devices;
  int gpu_megabytes;
  int host_megabytes;
  int threads;
  int warm_seconds;      /* 0 for never */
  int heartbeat_seconds; /* 0 for no limit */
} Settings;

extern Settings settings;

void define_settings(void);

#endif
