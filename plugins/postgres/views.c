/* The functions behind gpuann_indexes and gpuann_process. */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "utils/builtins.h"

#include "plugins/postgres/client/sync.h"
#include "plugins/postgres/index/methods.h"

#define VALUE(datum) \
  { .value = (datum) }
#define VALUE_IF(condition, datum) \
  { .value = (datum), .isnull = !(condition) }

enum { kMostColumns = 15 };

/* Columns are only ever added at the end, so this serves a database whose SQL is older too. */
static void put_row(FunctionCallInfo fcinfo, const NullableDatum* columns, int count) {
  const ReturnSetInfo* result = (const ReturnSetInfo*)fcinfo->resultinfo;
  if (result->setDesc->natts > count) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the installed gpuann is older than this database's extension"));
  }
  Datum values[kMostColumns];
  bool nulls[kMostColumns];
  for (int i = 0; i < count; ++i) {
    values[i] = columns[i].value;
    nulls[i] = columns[i].isnull;
  }
  tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static Reply ask_for_report(void* key) {
  return expect_size(ask(REQUEST_REPORT, PARTS(PART(key, sizeof(CacheKey)))), sizeof(Report));
}

/* Gives zeros if no search process is at work. The first try may meet one that has ended. */
static Report get_report(CacheKey key) {
  for (int tries = 0; tries < 2 && find_searcher(); ++tries) {
    const Reply reply = converse(ask_for_report, &key);
    if (reply.outcome == OUTCOME_OK) return *(const Report*)reply.body;
  }
  return (Report){0};
}

static void put_index_status(FunctionCallInfo fcinfo, Relation index) {
  static const char* const kStates[] = {[CACHE_UNLOADED] = "unloaded",
                                        [CACHE_LOADING] = "loading",
                                        [CACHE_LOADED] = "loaded",
                                        [CACHE_TOO_LARGE] = "too large"};
  const Meta meta = read_meta(index);
  const Report report = get_report(cache_key(index, &meta));
  const CacheReport* cache = &report.cache;
  const bool has_model = is_trained(&meta.model);
  const bool has_device = cache->state == CACHE_LOADING || cache->state == CACHE_LOADED;
  const NullableDatum columns[] = {
      VALUE(Int64GetDatum(meta.rows)),
      VALUE(BoolGetDatum(has_model)),
      VALUE_IF(has_model, Int32GetDatum(meta.model.lists)),
      VALUE_IF(has_model, Int32GetDatum(meta.model.probes)),
      VALUE(CStringGetTextDatum(kStates[cache->state])),
      VALUE_IF(has_device, CStringGetTextDatum(cache->is_on_cpu ? "cpu" : report.context.devices)),
      VALUE(Int64GetDatum(cache->rows)),
      VALUE(UInt64GetDatum(cache->gpu_bytes)),
      VALUE(UInt64GetDatum(cache->host_bytes)),
      VALUE(Int64GetDatum(cache->searches)),
      VALUE(Int64GetDatum(cache->merged_searches)),
      VALUE_IF(cache->form != FORM_NONE,
               CStringGetTextDatum(cache->form == FORM_CODES ? "codes" : "vectors")),
      VALUE(Int64GetDatum(cache->encoded_rows)),
      VALUE(Int64GetDatum(cache->loads)),
      VALUE(Int64GetDatum(cache->evictions))};
  put_row(fcinfo, columns, lengthof(columns));
}

/* Gives no row for anything but a gpuann index that has pages here. */
DECLARE_SQL_FUNCTION(gpuann_index_status);
Datum gpuann_index_status(PG_FUNCTION_ARGS) {
  InitMaterializedSRF(fcinfo, 0);
  Relation index = try_relation_open(PG_GETARG_OID(0), AccessShareLock);
  if (index) {
    if (is_gpuann_index(index) && has_readable_pages(index)) put_index_status(fcinfo, index);
    relation_close(index, AccessShareLock);
  }
  PG_RETURN_VOID();
}

DECLARE_SQL_FUNCTION(gpuann_process_status);
Datum gpuann_process_status(PG_FUNCTION_ARGS) {
  InitMaterializedSRF(fcinfo, 0);
  const Report report = get_report((CacheKey){0});
  const gpuann_context_info* context = &report.context;
  const NullableDatum columns[] = {
      VALUE(Int32GetDatum(report.pid)),
      VALUE(CStringGetTextDatum(context->devices)),
      VALUE_IF(context->fallback_reason[0], CStringGetTextDatum(context->fallback_reason)),
      VALUE(UInt64GetDatum(context->gpu_bytes)),
      VALUE_IF(context->gpu_count > 0, UInt64GetDatum(report.gpu_budget_bytes)),
      VALUE(UInt64GetDatum(context->host_bytes)),
      VALUE(UInt64GetDatum(report.host_budget_bytes)),
      VALUE(Int32GetDatum(report.loaded_indexes))};
  if (report.pid != 0) put_row(fcinfo, columns, lengthof(columns));
  PG_RETURN_VOID();
}
