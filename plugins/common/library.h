/* How a database plugin reaches libgpuann. */
#ifndef GPUANN_PLUGINS_COMMON_LIBRARY_H
#define GPUANN_PLUGINS_COMMON_LIBRARY_H

#include "gpuann.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Opens the library that lies beside the module or program which holds this function; if none is
 * there, the one on the loader's path. Gives its table, or NULL with the cause in `error`. The
 * library stays loaded, so keep the table for the life of the process. */
const gpuann_api* plugin_open_library(gpuann_error* error);

#ifdef __cplusplus
}
#endif

#endif
