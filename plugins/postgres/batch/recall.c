/* gpuann_recall: the share of their nearest rows that queries find, under the session's settings.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/batch/batch.h"
#include "plugins/postgres/scratch.h"

/* Two searches may round one distance differently, by so much of it. */
static const double kRounding = 1e-6;

/* Rows are told by their distances, so one that ties with the last of the truth counts. */
static int count_found(const NeighbourQuery* found, const NeighbourQuery* truth) {
  if (truth->count == 0) return 0;
  const double last = truth->nearest[truth->count - 1].distance;
  int count = 0;
  for (int i = 0; i < Min(found->count, truth->count); ++i) {
    count += !(found->nearest[i].distance > last + kRounding * fabs(last));
  }
  return count;
}

DECLARE_SQL_FUNCTION(gpuann_recall);
Datum gpuann_recall(PG_FUNCTION_ARGS) {
  TupleDesc result = CreateTemplateTupleDesc(2);
  TupleDescInitEntry(result, 1, "query", INT4OID, -1, 0);
  TupleDescInitEntry(result, 2, "distance", FLOAT8OID, -1, 0);
  const BatchSearch batch = begin_batch(fcinfo, result);
  if (batch.target.shards) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot measure the recall of \"%s\": its table has foreign partitions",
                   RelationGetRelationName(batch.target.index)),
            errhint("Measure it on each shard."));
  }
  BatchSearch exact = batch;
  exact.options.must_be_exact = true;

  int64 found_rows = 0;
  int64 true_rows = 0;
  MemoryContext outer = begin_scratch("gpuann group");
  for (int first = 0; first < batch.queries.count; first += batch.group_size) {
    const QueryGroup found = answer_group(&batch, first);
    const QueryGroup truth = answer_group(&exact, first);
    for (int i = 0; i < truth.count; ++i) {
      found_rows += count_found(&found.queries[i], &truth.queries[i]);
      true_rows += truth.queries[i].count;
    }
    empty_scratch();
  }
  end_scratch(outer);
  close_target(&batch.target);
  if (true_rows == 0) PG_RETURN_NULL();
  PG_RETURN_FLOAT8((double)found_rows / (double)true_rows);
}
