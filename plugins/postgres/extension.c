#include "postgres.h"

#include "fmgr.h"

#include "plugins/postgres/settings.h"

#if PG_VERSION_NUM < 170000
#error "gpuann needs PostgreSQL 17 or later"
#endif

PG_MODULE_MAGIC;

void _PG_init(void) {
  define_settings();
  define_index_options();
}
