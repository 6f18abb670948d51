#include "plugins/postgres/warm/warmer.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"

#include "plugins/postgres/client/sync.h"
#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/warm/list.h"

BackgroundWorkerHandle* launch_warmer(Oid database, List* indexes) {
  BackgroundWorker worker = {
      .bgw_name = "gpuann warmer",
      .bgw_type = "gpuann warmer",
      .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
      .bgw_start_time = BgWorkerStart_ConsistentState,
      .bgw_restart_time = BGW_NEVER_RESTART,
      .bgw_library_name = "gpuann",
      .bgw_function_name = "gpuann_warm",
      .bgw_main_arg = ObjectIdGetDatum(database)};
  for (int i = 0; i < Min(list_length(indexes), kMostIndexesOfWarmer); ++i) {
    const Oid index = list_nth_oid(indexes, i);
    memcpy(worker.bgw_extra + i * sizeof index, &index, sizeof index);
  }
  BackgroundWorkerHandle* handle = NULL;
  return RegisterDynamicBackgroundWorker(&worker, &handle) ? handle : NULL;
}

static List* indexes_given(void) {
  Oid given[kMostIndexesOfWarmer];
  memcpy(given, MyBgworkerEntry->bgw_extra, sizeof given);
  List* indexes = NIL;
  for (int i = 0; i < kMostIndexesOfWarmer && OidIsValid(given[i]); ++i) {
    indexes = lappend_oid(indexes, given[i]);
  }
  return indexes;
}

/* It waits for no lock, since workers are few. Gives false if there is no such index. */
static bool warm_index(Oid id, Purpose purpose) {
  const Oid table = IndexGetRelation(id, true);
  if (!OidIsValid(table)) return false;
  if (!ConditionalLockRelationOid(table, AccessShareLock) ||
      !ConditionalLockRelationOid(id, AccessShareLock))
    return true;
  Relation index = try_relation_open(id, NoLock);
  if (!index) return false;
  const bool is_ours = is_gpuann_index(index);
  if (is_ours && OidIsValid(table_if_outdated(MyDatabaseId, id))) relist_index(index);
  if (is_ours && has_readable_pages(index) && index->rd_index->indisvalid) {
    pgstat_report_activity(STATE_RUNNING, psprintf("loading %s", RelationGetRelationName(index)));
    load_index(index, purpose); /* the search process logs why it does not fit */
  }
  relation_close(index, NoLock);
  return is_ours;
}

/* Adds the indexes that may have taken its place to `due`, since REINDEX CONCURRENTLY gives a new
 * OID. An index that is still being created is in no catalog either, but has its file. */
static void forget_if_dropped(Oid index, List* due) {
  const Oid id = table_if_outdated(MyDatabaseId, index);
  if (!OidIsValid(id) || !ConditionalLockRelationOid(id, AccessShareLock)) return;
  unlist_index(MyDatabaseId, index);
  Relation table = try_relation_open(id, NoLock);
  if (!table) return;
  List* others = RelationGetIndexList(table);
  foreach_oid(other, others) {
    if (!list_member_oid(due, other)) due = lappend_oid(due, other);
  }
  relation_close(table, NoLock);
}

/* A damaged index must not keep the others cold. `due` holds it, and grows in place. */
static void warm_in_transaction(Oid index, Purpose purpose, List* due) {
  MemoryContext memory = CurrentMemoryContext;
  PG_TRY();
  {
    StartTransactionCommand();
    if (!warm_index(index, purpose) && purpose == SYNC_IN_BACKGROUND) forget_if_dropped(index, due);
    CommitTransactionCommand();
  }
  PG_CATCH();
  {
    MemoryContextSwitchTo(memory);
    EmitErrorReport();
    FlushErrorState();
    AbortCurrentTransaction();
  }
  PG_END_TRY();
  MemoryContextSwitchTo(memory);
}

void gpuann_warm(Datum database) {
  pqsignal(SIGTERM, die);
  BackgroundWorkerUnblockSignals();
  BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid,
                                            BGWORKER_BYPASS_ALLOWCONN);
  MemoryContextSwitchTo(TopMemoryContext);
  List* given = indexes_given();
  List* indexes = given ? given : list_indexes(MyDatabaseId);
  foreach_oid(index, indexes) {
    warm_in_transaction(index, given ? SYNC_FOR_LATER : SYNC_IN_BACKGROUND, indexes);
  }
}
