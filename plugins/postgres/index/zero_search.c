/* A row with a zero vector is one that the table has and the index lacks. So the search compares
 * TIDs, and reads the vectors of only those rows, which spares it the table's TOAST.
 *
 * It goes by line pointers, and not by a snapshot. A deleted row counts until it is pruned, since
 * pruning is what waits for every snapshot that could see it, here and on standbys.
 *
 * Writers go on meanwhile. Each puts its row in the table before it looks at the note. One that
 * found the old example there has therefore left its row for the search to find, and any later one
 * notes its own. */
#include "plugins/postgres/index/zero_search.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "commands/vacuum.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "plugins/postgres/pages/zeros.h"
#include "plugins/postgres/scratch.h"
#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/vector.h"

typedef struct Inspector {
  Relation table;
  Shape shape;
  IndexInfo* info;
  EState* state;
  ExprState* predicate;
  TupleTableSlot* row;
} Inspector;

static bool fetch_row(Inspector* self, ItemPointerData tid, Snapshot snapshot) {
  IndexFetchTableData* fetcher = table_index_fetch_begin(self->table);
  bool call_again = false;
  const bool found = table_index_fetch_tuple(fetcher, &tid, snapshot, self->row, &call_again, NULL);
  table_index_fetch_end(fetcher);
  return found;
}

static bool is_zero(Inspector* self) {
  ExprContext* context = GetPerTupleExprContext(self->state);
  ResetExprContext(context);
  context->ecxt_scantuple = self->row;
  if (!ExecQual(self->predicate, context)) return false;
  Datum value;
  bool is_null;
  FormIndexDatum(self->info, self->row, self->state, &value, &is_null);
  MemoryContext outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
  const bool found = !is_null && !components_of(&self->shape, value);
  MemoryContextSwitchTo(outer);
  return found;
}

/* Only a live row is evaluated. Another may have lost its TOAST, or be one that the index refused.
 */
static bool may_be_zero(Inspector* self, ItemPointerData tid) {
  VACUUM_DELAY_POINT();
  if (fetch_row(self, tid, SnapshotSelf)) return is_zero(self);
  if (!fetch_row(self, tid, SnapshotAny)) return false;
  const AttrNumber column = self->info->ii_IndexAttrNumbers[0]; /* 0 for an expression */
  return column == 0 || !slot_attisnull(self->row, column);
}

/* The first TID of each HOT chain, ascending. */
typedef struct Roots {
  struct Root {
    ItemPointerData tid;
    bool is_indexed;
  } * all;
  size_t count;
  size_t room;
} Roots;

static bool is_root(Page page, OffsetNumber offset) {
  ItemId item = PageGetItemId(page, offset);
  if (!ItemIdIsNormal(item)) return ItemIdIsRedirected(item);
  return !HeapTupleHeaderIsHeapOnly((HeapTupleHeader)PageGetItem(page, item));
}

static Roots read_roots(Relation table, BufferAccessStrategy strategy) {
  Roots roots = {palloc_array(struct Root, MaxOffsetNumber), 0, MaxOffsetNumber};
  const BlockNumber blocks = RelationGetNumberOfBlocks(table);
  for (BlockNumber block = 0; block < blocks; ++block) {
    VACUUM_DELAY_POINT();
    if (roots.room - roots.count < MaxOffsetNumber) {
      roots.room *= 2;
      roots.all = repalloc_huge(roots.all, roots.room * sizeof *roots.all);
    }
    const Buffer buffer = ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    Page page = BufferGetPage(buffer);
    for (OffsetNumber i = FirstOffsetNumber; i <= PageGetMaxOffsetNumber(page); ++i) {
      if (!is_root(page, i)) continue;
      struct Root* root = &roots.all[roots.count++];
      ItemPointerSet(&root->tid, block, i);
      root->is_indexed = false;
    }
    UnlockReleaseBuffer(buffer);
  }
  return roots;
}

static int compare_with_root(const void* tid, const void* root) {
  return ItemPointerCompare((ItemPointer)tid, &((struct Root*)root)->tid);
}

static void mark_indexed(Relation index, Roots* roots) {
  SlotPage ledger;
  for (BlockNumber block = read_meta(index).first_ledger; block != kNoPage; block = ledger.next) {
    VACUUM_DELAY_POINT();
    read_ledger(index, block, &ledger);
    for (const Slot* slot = ledger.slots; slot < ledger.slots + kLedgerSlots; ++slot) {
      if (!ItemPointerIsValid(&slot->tid)) continue;
      struct Root* root =
          bsearch(&slot->tid, roots->all, roots->count, sizeof *root, compare_with_root);
      if (root) root->is_indexed = true;
    }
  }
}

static void search_table(const IndexVacuumInfo* vacuum, Inspector* inspector) {
  forget_zero_example(vacuum->index);
  Roots roots = read_roots(inspector->table, vacuum->strategy);
  mark_indexed(vacuum->index, &roots);
  for (const struct Root* root = roots.all; root < roots.all + roots.count; ++root) {
    if (!root->is_indexed && may_be_zero(inspector, root->tid)) {
      note_zero(vacuum->index, &root->tid);
      return;
    }
  }
  note_no_zeros(vacuum->index);
}

static void review_table(const IndexVacuumInfo* vacuum, Relation table) {
  MemoryContext outer = begin_scratch("gpuann zero vectors");
  Inspector inspector = {.table = table,
                         .shape = read_meta(vacuum->index).shape,
                         .info = BuildIndexInfo(vacuum->index),
                         .state = CreateExecutorState(),
                         .row = table_slot_create(table, NULL)};
  inspector.predicate = ExecPrepareQual(inspector.info->ii_Predicate, inspector.state);
  const ItemPointerData example = read_zero_example(vacuum->index);
  const bool example_stands =
      ItemPointerIsValid(&example) &&
      ItemPointerGetBlockNumber(&example) < RelationGetNumberOfBlocks(table) &&
      may_be_zero(&inspector, example);
  ExecClearTuple(inspector.row);
  if (!example_stands) search_table(vacuum, &inspector);
  ExecDropSingleTupleTableSlot(inspector.row);
  FreeExecutorState(inspector.state);
  end_scratch(outer);
}

void review_zeros(const IndexVacuumInfo* vacuum) {
  if (!may_have_zeros(vacuum->index)) return;
  Relation table = table_open(vacuum->index->rd_index->indrelid, NoLock);
  if (table->rd_tableam == GetHeapamTableAmRoutine()) review_table(vacuum, table);
  table_close(table, NoLock);
}
