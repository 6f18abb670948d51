#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "plugins/postgres/client/supervisor.h"
#include "plugins/postgres/options.h"
#include "plugins/postgres/scan/planner.h"
#include "plugins/postgres/settings.h"
#include "plugins/postgres/shards/routes.h"
#include "plugins/postgres/warm/readiness.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);
void _PG_init(void) {
  define_settings();
  define_index_options();
  install_planner_hooks();
  install_readiness_hook();
  install_route_hooks();
  if (process_shared_preload_libraries_in_progress) register_lasting_supervisor();
}
