#include "postgres.h"

#include "commands/vacuum.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/options.h"
#include "plugins/postgres/pages/writing.h"
#include "plugins/postgres/scratch.h"
#include "plugins/postgres/server_versions.h"
#include "plugins/postgres/vector.h"

static bool insert_value(Relation index, Datum* values, bool* nulls, ItemPointer tid,
                         Relation table, IndexUniqueCheck unique, bool unchanged,
                         struct IndexInfo* info) {
  if (nulls[0]) return false;
  MemoryContext outer = begin_scratch("gpuann insert");
  const Shape shape = read_meta(index).shape;
  const char* vector = components_of(&shape, values[0]);
  if (vector) insert_row(index, tid, vector);
  end_scratch(outer);
  return false;
}

/* The first rows cost a round trip, and the rest little. A scan must look that cheap in order to
 * win for a cursor with no LIMIT, and against a sort whose vectors are in TOAST, which the planner
 * takes to be free. */
static void estimate_cost(PlannerInfo* root, IndexPath* path, double loops, Cost* startup,
                          Cost* total, Selectivity* selectivity, double* correlation,
                          double* pages) {
  const IndexOptInfo* index = path->indexinfo;
  *selectivity = index->rel->tuples > 0 ? Min(1, index->tuples / index->rel->tuples) : 1;
  *correlation = 0;
  *pages = 0;
  *startup = random_page_cost;
  *total = *startup + index->tuples * (cpu_index_tuple_cost + cpu_operator_cost);

  if (list_length(path->indexorderbys) != 1) {
    *startup = *total = get_float8_infinity();
    SET_DISABLED_NODES(&path->path, 2); /* worse than a sequential scan that was switched off */
  }
}

static bool validate_operator_class(Oid class) {
  return metric_of_family(get_opclass_family(class), get_opclass_input_type(class)) != 0;
}

bool is_gpuann_index(Relation relation) {
  const char kind = relation->rd_rel->relkind;
  return (kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX) &&
         relation->rd_indam->ambuild == build_index;
}

PG_FUNCTION_INFO_V1(gpuann_handler);
Datum gpuann_handler(PG_FUNCTION_ARGS) {
  IndexAmRoutine* routine = makeNode(IndexAmRoutine);
  routine->amstrategies = GPUANN_METRIC_COSINE;
  routine->amcanorderbyop = true;
  routine->amoptionalkey = true;
  routine->amcanbuildparallel = true;
  routine->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;

  routine->ambuild = build_index;
  routine->ambuildempty = build_empty_index;
  routine->ambuildphasename = name_build_phase;
  routine->aminsert = insert_value;
  routine->ambulkdelete = delete_rows;
  routine->amvacuumcleanup = finish_vacuum;
  routine->amcostestimate = estimate_cost;
  routine->amoptions = parse_index_options;
  routine->amvalidate = validate_operator_class;
  routine->ambeginscan = begin_scan;
  routine->amrescan = restart_scan;
  routine->amgettuple = get_next_row;
  routine->amendscan = end_scan;
  PG_RETURN_POINTER(routine);
}
