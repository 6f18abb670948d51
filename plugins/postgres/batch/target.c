#include "plugins/postgres/batch/target.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/batch/access.h"
#include "plugins/postgres/index/methods.h"

static void refuse_index(Oid index, int code, const char* reason) {
  const char* name = get_rel_name(index);
  ereport(ERROR, errcode(code),
          errmsg("cannot search \"%s\": %s", name ? name : psprintf("%u", index), reason));
}

/* Whether the index may lack old versions of rows that the caller's snapshot still sees. */
static bool is_too_new(Relation index) {
  const TransactionId creator = HeapTupleHeaderGetXmin(index->rd_indextuple->t_data);
  if (!index->rd_index->indcheckxmin) return false;
  return TransactionIdIsCurrentTransactionId(creator)
             ? IsolationUsesXactSnapshot()
             : XidInMVCCSnapshot(creator, GetActiveSnapshot());
}

static void check_usable(Relation index) {
  const Oid id = RelationGetRelid(index);
  const int code = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
  if (!index->rd_index->indisvalid) refuse_index(id, code, "it is not valid");
  if (is_too_new(index)) refuse_index(id, code, "it is newer than this transaction's snapshot");
  if (!RelationIsPermanent(index) && RecoveryInProgress()) {
    refuse_index(id, code, "it is unlogged, and this is a standby");
  }
}

static void check_readable(Relation table) {
  if (RELATION_IS_OTHER_TEMP(table)) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot access temporary tables of other sessions"));
  }
  if (!RelationIsScannable(table)) {
    ereport(
        ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
        errmsg("materialized view \"%s\" has not been populated", RelationGetRelationName(table)),
        errhint("Use the REFRESH MATERIALIZED VIEW command."));
  }
}

Target open_target(Oid index) {
  const Oid table = IndexGetRelation(index, true);
  if (!OidIsValid(table)) refuse_index(index, ERRCODE_WRONG_OBJECT_TYPE, "it is not an index");
  check_schema(table);
  Target target = {.table = table_open(table, AccessShareLock)};
  target.index = index_open(index, AccessShareLock);
  if (!is_gpuann_index(target.index)) {
    refuse_index(index, ERRCODE_WRONG_OBJECT_TYPE, "it is not a gpuann index");
  }
  return target;
}

/* Tables are locked before their indexes, as everywhere. Only the tables know whether a partition
 * is being detached. */
void open_parts(Target* target) {
  check_readable(target->table);
  check_usable(target->index);
  const Oid table = RelationGetRelid(target->table);
  const bool is_partitioned = target->table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
  List* tables =
      is_partitioned ? find_all_inheritors(table, AccessShareLock, NULL) : list_make1_oid(table);
  foreach_oid(id, tables) {
    if (get_rel_relkind(id) == RELKIND_FOREIGN_TABLE)
      target->shards = lappend_oid(target->shards, id);
  }
  List* indexes = find_all_inheritors(RelationGetRelid(target->index), NoLock, NULL);
  foreach_oid(id, indexes) {
    const bool has_pages = get_rel_relkind(id) == RELKIND_INDEX;
    if (!has_pages || !list_member_oid(tables, IndexGetRelation(id, true))) continue;
    target->parts = lappend(target->parts, index_open(id, AccessShareLock));
    check_usable(llast(target->parts));
  }
}

void close_target(const Target* target) {
  foreach_ptr(RelationData, part, target->parts) index_close(part, NoLock);
  index_close(target->index, NoLock);
  table_close(target->table, NoLock);
}
