/* gpuann_prewarm: loads an index now, and gives its rows. */
#include "postgres.h"

#include "fmgr.h"

#include "plugins/postgres/batch/access.h"
#include "plugins/postgres/batch/target.h"
#include "plugins/postgres/client/sync.h"

DECLARE_SQL_FUNCTION(gpuann_prewarm);
Datum gpuann_prewarm(PG_FUNCTION_ARGS) {
  Target target = open_target(PG_GETARG_OID(0));
  check_privileges(target.table, target.index, NULL, 0);
  open_parts(&target);
  int64 rows = 0;
  foreach_ptr(RelationData, part, target.parts) {
    const Reply reply = load_index(part, SYNC_PREWARM);
    if (reply.outcome != OUTCOME_OK) {
      ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
              errmsg("gpuann index \"%s\" could not be loaded: %s", RelationGetRelationName(part),
                     reply.body));
    }
    rows += read_meta(part).rows;
  }
  close_target(&target);
  PG_RETURN_INT64(rows);
}
