#include "postgres.h"

#include "access/xlog.h"
#include "commands/vacuum.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/filter/attributes.h"
#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/index/row.h"
#include "plugins/postgres/options.h"
#include "plugins/postgres/pages/writing.h"
#include "plugins/postgres/scan/planner.h"
#include "plugins/postgres/scratch.h"
#include "plugins/postgres/vector.h"

static bool insert_value(Relation index, Datum* values, bool* nulls, ItemPointer tid,
                         Relation table, IndexUniqueCheck unique, bool unchanged,
                         struct IndexInfo* info) {
  Meta* meta = info->ii_AmCache; /* only its shape and version are used, which never change */
  if (!meta) {
    meta = MemoryContextAlloc(info->ii_Context, sizeof *meta);
    *meta = read_meta(index);
    info->ii_AmCache = meta;
  }
  MemoryContext outer = begin_scratch("gpuann insert");
  Row row;
  if (form_row(index, meta, tid, values, nulls, &row)) insert_row(index, &meta->shape, &row);
  end_scratch(outer);
  return false;
}

/* The rest follow from the routine's fields. */
static bool answer_property(Oid index, int column, IndexAMProperty property, const char* name,
                            bool* result, bool* is_null) {
  *result = column <= 1;
  return OidIsValid(index) &&
         property == (column > 0 ? AMPROP_DISTANCE_ORDERABLE : AMPROP_INDEX_SCAN);
}

static bool validate_operator_class(Oid class) {
  const Oid type = get_opclass_input_type(class);
  return fidelity_of(type) != FIDELITY_NONE ||
         metric_of_family(get_opclass_family(class), type) != 0;
}

bool is_gpuann_index(Relation relation) {
  const char kind = relation->rd_rel->relkind;
  return (kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX) &&
         relation->rd_indam->ambuild == build_index;
}

/* A concurrent build that is under way, or that a crash ended, may not have its metapage yet. */
bool has_readable_pages(Relation index) {
  return RELKIND_HAS_STORAGE(index->rd_rel->relkind) && index->rd_index->indisready &&
         !RELATION_IS_OTHER_TEMP(index) && (RelationIsPermanent(index) || !RecoveryInProgress());
}

/* With no amgettuple the planner makes no index scan of its own, which could be neither sorted nor
 * whole. GpuannScan reads the index instead. */
DECLARE_SQL_FUNCTION(gpuann_handler);
Datum gpuann_handler(PG_FUNCTION_ARGS) {
  IndexAmRoutine* routine = makeNode(IndexAmRoutine);
  routine->amstrategies = GPUANN_METRIC_COSINE;
  routine->amcanorderbyop = true;
  routine->amcanmulticol = true;
  ALLOW_PARALLEL_BUILDS(routine);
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
  routine->amproperty = answer_property;
  PG_RETURN_POINTER(routine);
}
