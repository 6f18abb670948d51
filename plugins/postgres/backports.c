#include "plugins/postgres/backports.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xloginsert.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#if PG_VERSION_NUM >= 170000

#include "storage/bulk_write.h"

void write_first_page(Relation relation, ForkNumber fork, Page page) {
  BulkWriteState* bulk = smgr_bulk_start_rel(relation, fork);
  BulkWriteBuffer copy = smgr_bulk_get_buf(bulk);
  memcpy(copy->data, page, BLCKSZ);
  smgr_bulk_write(bulk, 0, copy, true);
  smgr_bulk_finish(bulk);
}

#else

void write_first_page(Relation relation, ForkNumber fork, Page page) {
  if (fork == INIT_FORKNUM || RelationNeedsWAL(relation)) {
    log_newpage(&relation->rd_locator, fork, 0, page, true);
  }
  PageSetChecksumInplace(page, 0);
  smgrextend(RelationGetSmgr(relation), fork, 0, page, true);
  if (!RelationUsesLocalBuffers(relation)) smgrimmedsync(RelationGetSmgr(relation), fork);
}

bool CheckRelationOidLockedByMe(Oid relation, LOCKMODE mode, bool or_stronger) {
  RelationData stand_in = {.rd_lockInfo = {.lockRelId = {relation, MyDatabaseId}}};
  return CheckRelationLockedByMe(&stand_in, mode, or_stronger);
}

int compute_remaining_iovec(struct iovec* rest, const struct iovec* parts, int count, size_t sent) {
  int left = 0;
  for (int i = 0; i < count; ++i) {
    const size_t gone = Min(sent, parts[i].iov_len);
    sent -= gone;
    if (gone == parts[i].iov_len) continue;
    rest[left++] = (struct iovec){(char*)parts[i].iov_base + gone, parts[i].iov_len - gone};
  }
  return left;
}

void smgrreadv(SMgrRelation file, ForkNumber fork, BlockNumber first, void** pages,
               BlockNumber count) {
  for (BlockNumber i = 0; i < count; ++i) smgrread(file, fork, first + i, pages[i]);
}

void smgrwritev(SMgrRelation file, ForkNumber fork, BlockNumber first, const void** pages,
                BlockNumber count, bool skips_sync) {
  for (BlockNumber i = 0; i < count; ++i) {
    smgrwrite(file, fork, first + i, (char*)pages[i], skips_sync);
  }
}

struct ReadStream {
  BufferAccessStrategy strategy;
  Relation relation;
  ForkNumber fork;
  ReadStreamBlockNumberCB next;
  void* state;
};

ReadStream* read_stream_begin_relation(int flags, BufferAccessStrategy strategy, Relation relation,
                                       ForkNumber fork, ReadStreamBlockNumberCB next, void* state,
                                       size_t unused) {
  ReadStream* stream = palloc_object(ReadStream);
  *stream = (ReadStream){strategy, relation, fork, next, state};
  return stream;
}

Buffer read_stream_next_buffer(ReadStream* stream, void** unused) {
  const BlockNumber block = stream->next(stream, stream->state, NULL);
  if (block == InvalidBlockNumber) return InvalidBuffer;
  return ReadBufferExtended(stream->relation, stream->fork, block, RBM_NORMAL, stream->strategy);
}

#endif

static RangeTblEntry* make_entry(Relation table) {
  RangeTblEntry* entry = makeNode(RangeTblEntry);
  entry->rtekind = RTE_RELATION;
  entry->relid = RelationGetRelid(table);
  entry->relkind = table->rd_rel->relkind;
  entry->rellockmode = AccessShareLock;
  return entry;
}

#if PG_VERSION_NUM >= 160000

Buffer claim_page(Relation relation, BlockNumber block) {
  return ExtendBufferedRelTo(BMR_REL(relation), MAIN_FORKNUM, NULL, 0, block + 1,
                             RBM_ZERO_AND_LOCK);
}

void check_selecting(Relation table, Bitmapset* columns) {
  RTEPermissionInfo* need = makeNode(RTEPermissionInfo);
  need->relid = RelationGetRelid(table);
  need->requiredPerms = ACL_SELECT;
  need->selectedCols = columns;
  RangeTblEntry* entry = make_entry(table);
  entry->perminfoindex = 1;
  ExecCheckPermissions(list_make1(entry), list_make1(need), true);
}

void waive_selecting(Query* query) {
  linitial_node(RTEPermissionInfo, query->rteperminfos)->selectedCols = NULL;
}

List* list_partitioned_indexes(PlannerInfo* root, RelOptInfo* table) { return table->indexlist; }

void choose_scan_slot(CustomScanState* node, const TupleTableSlotOps* slot) {
  node->slotOps = slot;
}
void settle_scan_slot(CustomScanState* node) {}

#else

void smgrzeroextend(SMgrRelation file, ForkNumber fork, BlockNumber first, int count,
                    bool skips_sync) {
  static PGAlignedBlock zeros;
  for (int i = 0; i < count; ++i) smgrextend(file, fork, first + i, zeros.data, skips_sync);
}

Buffer claim_page(Relation relation, BlockNumber block) {
  LockRelationForExtension(relation, ExclusiveLock);
  const BlockNumber blocks = RelationGetNumberOfBlocks(relation);
  if (block >= blocks) {
    smgrzeroextend(RelationGetSmgr(relation), MAIN_FORKNUM, blocks, (int)(block + 1 - blocks),
                   false);
  }
  UnlockRelationForExtension(relation, ExclusiveLock);
  return ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, NULL);
}

void check_selecting(Relation table, Bitmapset* columns) {
  RangeTblEntry* entry = make_entry(table);
  entry->requiredPerms = ACL_SELECT;
  entry->selectedCols = columns;
  ExecCheckRTPerms(list_make1(entry), true);
}

void waive_selecting(Query* query) {
  linitial_node(RangeTblEntry, query->rtable)->selectedCols = NULL;
}

static IndexOptInfo* describe_first_column(Relation index, RelOptInfo* table) {
  IndexOptInfo* info = makeNode(IndexOptInfo);
  info->rel = table;
  info->relam = index->rd_rel->relam;
  info->indexkeys = palloc_object(int);
  info->indexkeys[0] = index->rd_index->indkey.values[0];
  info->opfamily = palloc_object(Oid);
  info->opfamily[0] = index->rd_opfamily[0];
  info->indexprs = RelationGetIndexExpressions(index);
  ChangeVarNodes((Node*)info->indexprs, 1, (int)table->relid, 0);
  return info;
}

List* list_partitioned_indexes(PlannerInfo* root, RelOptInfo* table) {
  if (!IS_SIMPLE_REL(table) || !table->part_scheme) return NIL;
  Relation parent = table_open(planner_rt_fetch(table->relid, root)->relid, NoLock);
  List* ids = RelationGetIndexList(parent);
  table_close(parent, NoLock);
  List* indexes = NIL;
  foreach_oid(id, ids) {
    Relation index = index_open(id, AccessShareLock);
    if (index->rd_index->indisvalid)
      indexes = lappend(indexes, describe_first_column(index, table));
    index_close(index, NoLock);
  }
  return indexes;
}

/* The executor makes a virtual slot, and expressions that count on one. It leaves this field alone.
 */
void choose_scan_slot(CustomScanState* node, const TupleTableSlotOps* slot) {
  node->ss.ps.innerops = slot;
}

void settle_scan_slot(CustomScanState* node) {
  ScanState* scan = &node->ss;
  const CustomScan* plan = (const CustomScan*)scan->ps.plan;
  ExecInitScanTupleSlot(scan->ps.state, scan, scan->ss_ScanTupleSlot->tts_tupleDescriptor,
                        scan->ps.innerops);
  scan->ps.innerops = NULL;
  ExecAssignScanProjectionInfoWithVarno(
      scan, plan->scan.scanrelid != 0 ? (int)plan->scan.scanrelid : INDEX_VAR);
  scan->ps.qual = ExecInitQual(plan->scan.plan.qual, &scan->ps);
}

#endif
