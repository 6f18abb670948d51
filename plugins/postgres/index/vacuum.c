#include "postgres.h"

#include "commands/vacuum.h"

#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/index/training.h"
#include "plugins/postgres/pages/writing.h"
#include "plugins/postgres/server_versions.h"

/* Of the ledgers from `block` on. `shape` is NULL for blanks. Gives how many rows went. */
static int64 delete_from_chain(Relation index, const Shape* shape, BlockNumber block,
                               IndexBulkDeleteCallback is_dead, void* state) {
  int64 removed = 0;
  for (SlotPage ledger; block != kNoPage; block = ledger.next) {
    VACUUM_DELAY_POINT();
    read_ledger(index, block, &ledger);
    int dead[kLedgerSlots];
    int count = 0;
    for (int slot = 0; slot < kLedgerSlots; ++slot) {
      ItemPointer tid = &ledger.slots[slot].tid;
      if (ItemPointerIsValid(tid) && is_dead(tid, state)) dead[count++] = slot;
    }
    if (count > 0) remove_rows(index, shape, block, dead, count);
    removed += count;
  }
  return removed;
}

IndexBulkDeleteResult* delete_rows(IndexVacuumInfo* vacuum, IndexBulkDeleteResult* result,
                                   IndexBulkDeleteCallback is_dead, void* state) {
  Relation index = vacuum->index;
  if (!result) result = palloc0_object(IndexBulkDeleteResult);
  const Meta meta = read_meta(index);
  const int64 removed =
      delete_from_chain(index, &meta.shape, meta.first_ledger, is_dead, state) +
      delete_from_chain(index, NULL, read_blanks(index).first_ledger, is_dead, state);
  result->tuples_removed += (double)removed;
  return result;
}

/* ANALYZE calls this too. PostgreSQL's manual advises leaving such work to autovacuum, but ANALYZE
 * is what people run after a load, and it is the only way to train inside a transaction. */
IndexBulkDeleteResult* finish_vacuum(IndexVacuumInfo* vacuum, IndexBulkDeleteResult* result) {
  maintain_index(vacuum->index);
  if (vacuum->analyze_only) return result; /* ANALYZE has no use for the counts */
  if (!result) result = palloc0_object(IndexBulkDeleteResult);
  result->num_index_tuples =
      (double)(read_meta(vacuum->index).rows + read_blanks(vacuum->index).rows);
  result->num_pages = RelationGetNumberOfBlocks(vacuum->index);
  return result;
}
