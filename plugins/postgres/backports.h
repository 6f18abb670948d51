/* What PostgreSQL 15 and 16 lack of the interfaces of 17, as far as the plugin uses them. */
#ifndef GPUANN_PLUGINS_POSTGRES_BACKPORTS_H
#define GPUANN_PLUGINS_POSTGRES_BACKPORTS_H

#include "postgres.h"

#if PG_VERSION_NUM < 150000
#error "gpuann needs PostgreSQL 15 or later"
#endif

#include "access/xact.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "port/pg_iovec.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

/* These have no counterpart of one name in 17. */

/* In 15 the server's macro does not export the function itself. */
#define DECLARE_SQL_FUNCTION(name)          \
  PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
  PG_FUNCTION_INFO_V1(name)

/* Writes the one page of an empty fork, so that it outlives a crash. */
void write_first_page(Relation relation, ForkNumber fork, Page page);

/* Gives the page, zeroed and locked, and extends the file to it if need be. */
Buffer claim_page(Relation relation, BlockNumber block);

/* Demands SELECT on these columns, which are offset as in a range table. */
void check_selecting(Relation table, Bitmapset* columns);

/* Makes a query of one table demand no privilege on its columns. */
void waive_selecting(Query* query);

/* The IndexOptInfos of a partitioned table, with at least what describes their columns. */
List* list_partitioned_indexes(PlannerInfo* root, RelOptInfo* table);

/* A custom scan calls the first when its state is created, and the second first of all when it
 * begins. */
void choose_scan_slot(CustomScanState* node, const TupleTableSlotOps* slot);
void settle_scan_slot(CustomScanState* node);

#if PG_VERSION_NUM >= 170000

#include "common/file_utils.h"
#include "common/int.h"
#include "storage/read_stream.h"

#define ALLOW_PARALLEL_BUILDS(routine) ((routine)->amcanbuildparallel = true)
#define CAN_BEGIN_SUBTRANSACTION() true

#else

#define ALLOW_PARALLEL_BUILDS(routine) ((void)0)
#define CAN_BEGIN_SUBTRANSACTION() (!IsInParallelMode())
#define WaitEventExtensionNew(name) PG_WAIT_EXTENSION
#define pgstat_progress_parallel_incr_param(parameter, increment) ((void)0)

#define foreach_as(type, each, list, get)                                                 \
  for (ForEachState each##_place = {(list), 0}; each##_place.i == 0; each##_place.i = -1) \
    for (type each; each##_place.i < list_length(each##_place.l) &&                       \
                    ((each) = get(list_nth_cell(each##_place.l, each##_place.i)), true);  \
         ++each##_place.i)
#define foreach_ptr(type, each, list) foreach_as(type*, each, list, lfirst)
#define foreach_node foreach_ptr
#define foreach_oid(each, list) foreach_as(Oid, each, list, lfirst_oid)

static inline int pg_cmp_s64(int64 a, int64 b) { return (a > b) - (a < b); }
#define pg_cmp_u32 pg_cmp_s64

bool CheckRelationOidLockedByMe(Oid relation, LOCKMODE mode, bool or_stronger);
int compute_remaining_iovec(struct iovec* rest, const struct iovec* parts, int count, size_t sent);
void smgrreadv(SMgrRelation file, ForkNumber fork, BlockNumber first, void** pages,
               BlockNumber count);
void smgrwritev(SMgrRelation file, ForkNumber fork, BlockNumber first, const void** pages,
                BlockNumber count, bool skips_sync);

/* It reads each page when it is asked for it. */
typedef struct ReadStream ReadStream;
typedef BlockNumber (*ReadStreamBlockNumberCB)(ReadStream* stream, void* state, void* unused);
enum { READ_STREAM_FULL };
ReadStream* read_stream_begin_relation(int flags, BufferAccessStrategy strategy, Relation relation,
                                       ForkNumber fork, ReadStreamBlockNumberCB next, void* state,
                                       size_t unused);
Buffer read_stream_next_buffer(ReadStream* stream, void** unused);
#define read_stream_end pfree

#endif

#if PG_VERSION_NUM >= 160000

#include "varatt.h"

#define USER_OF_FOREIGN_SCAN(plan, state) ((plan)->checkAsUser)

#else

#define USER_OF_FOREIGN_SCAN(plan, state) \
  (exec_rt_fetch(bms_next_member((plan)->fs_relids, -1), state)->checkAsUser)
#define RelFileLocator RelFileNode
#define rd_locator rd_node
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define spcOid spcNode
#define dbOid dbNode
#define relNumber relNode
#define PGIOAlignedBlock PGAlignedBlock
#define palloc_aligned(size, alignment, flags) palloc(size)
#define DatumGetItemPointer(datum) ((ItemPointer)DatumGetPointer(datum))
#define ItemPointerGetDatum PointerGetDatum
#define object_aclcheck(catalog, function, role, mode) pg_proc_aclcheck(function, role, mode)

#include "optimizer/appendinfo.h"
#define adjust_appendrel_attrs_multilevel(root, node, child, parent) \
  adjust_appendrel_attrs_multilevel(root, node, (child)->relids, (parent)->relids)

void smgrzeroextend(SMgrRelation file, ForkNumber fork, BlockNumber first, int count,
                    bool skips_sync);

#endif

#endif
