/* gpuann_search: the nearest rows of each of an array of queries. */
#include "postgres.h"

#include "funcapi.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/batch/batch.h"
#include "plugins/postgres/batch/columns.h"
#include "plugins/postgres/scratch.h"

static void put_results(const ReturnSetInfo* result, QueryGroup group) {
  TupleTableSlot* slot = MakeSingleTupleTableSlot(result->setDesc, &TTSOpsMinimalTuple);
  for (const NeighbourQuery* query = group.queries; query < group.queries + group.count; ++query) {
    /* The rows lie in the order of the table's pages. */
    for (int i = 0; i < query->count; ++i) __builtin_prefetch(query->nearest[i].row);
    for (int i = 0; i < query->count; ++i) {
      tuplestore_puttupleslot(result->setResult,
                              ExecStoreMinimalTuple(query->nearest[i].row, slot, false));
    }
  }
  ExecDropSingleTupleTableSlot(slot);
}

DECLARE_SQL_FUNCTION(gpuann_search);
Datum gpuann_search(PG_FUNCTION_ARGS) {
  check_own_columns(fcinfo);
  InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC); /* a copy, since the executor frees it */
  const ReturnSetInfo* result = (const ReturnSetInfo*)fcinfo->resultinfo;
  const BatchSearch batch = begin_batch(fcinfo, result->setDesc);

  MemoryContext outer = begin_scratch("gpuann group");
  for (int first = 0; first < batch.queries.count; first += batch.group_size) {
    put_results(result, answer_group(&batch, first));
    empty_scratch();
  }
  end_scratch(outer);
  close_target(&batch.target);
  PG_RETURN_VOID();
}
