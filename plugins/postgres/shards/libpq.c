#include "plugins/postgres/shards/libpq.h"

#include "fmgr.h"

Libpq libpq;

void load_libpq(void) {
  if (libpq.PQclear) return;
  Libpq loaded;
#define LOAD_LIBPQ_FUNCTION(name) \
  loaded.name =                   \
      (__typeof__(name)*)load_external_function("$libdir/postgres_fdw", #name, true, NULL);
  FOR_EACH_LIBPQ_FUNCTION(LOAD_LIBPQ_FUNCTION)
  libpq = loaded;
}
