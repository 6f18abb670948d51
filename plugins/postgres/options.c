#include "plugins/postgres/options.h"

#include "access/reloptions.h"
#include "utils/rel.h"

#include "plugins/postgres/pages/page.h"
#include "plugins/postgres/vector.h"

/* What an option holds if it was not given. It is outside the range that can be given. */
enum { kUnset = 0 };

/* A vector_storage beside those of the library. */
enum { kVectorsInPages = -1 };

typedef struct IndexOptions {
  int32 varlena_header;
  int lists;
  int subquantizers;
  int bits;
  int vector_storage;
} IndexOptions;

static relopt_kind options_kind;

void define_index_options(void) {
  static relopt_enum_elt_def storages[] = {{"device", GPUANN_VECTORS_DEVICE},
                                           {"host", GPUANN_VECTORS_HOST},
                                           {"pages", kVectorsInPages},
                                           {0}};
  const LOCKMODE lock = ShareUpdateExclusiveLock; /* which VACUUM holds while it trains */

  options_kind = add_reloption_kind();
  add_int_reloption(options_kind, "lists", "Number of lists", kUnset, 1, kMostLists, lock);
  add_int_reloption(options_kind, "subquantizers", "Sub-quantizers of a code", kUnset, 1,
                    kMostDimensions, lock);
  add_int_reloption(options_kind, "bits", "Bits of each sub-quantizer", kUnset, 4, 8, lock);
  add_enum_reloption(options_kind, "vector_storage", "Where searches find the vectors", storages,
                     GPUANN_VECTORS_DEVICE, "Valid values are \"device\", \"host\" and \"pages\".",
                     lock);
}

bytea* parse_index_options(Datum options, bool validate) {
#define OPTION(name, type) \
  { .optname = #name, .opttype = (type), .offset = offsetof(IndexOptions, name) }
  static const relopt_parse_elt kOptions[] = {
      OPTION(lists, RELOPT_TYPE_INT), OPTION(subquantizers, RELOPT_TYPE_INT),
      OPTION(bits, RELOPT_TYPE_INT), OPTION(vector_storage, RELOPT_TYPE_ENUM)};
#undef OPTION
  return build_reloptions(options, validate, options_kind, sizeof(IndexOptions), kOptions,
                          lengthof(kOptions));
}

static IndexOptions options_of(Relation index) {
  if (index->rd_options) return *(const IndexOptions*)index->rd_options;
  return (IndexOptions){.vector_storage = GPUANN_VECTORS_DEVICE};
}

void check_index_options(Relation index, const Shape* shape) {
  const int subquantizers = options_of(index).subquantizers;
  if (subquantizers > shape->dimension) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("subquantizers is %d, but must be at most the %d dimensions of the column",
                   subquantizers, shape->dimension));
  }
}

static bool asks_for_pq(IndexOptions given) {
  return given.subquantizers != kUnset || given.bits != kUnset;
}

bool leaves_vectors_in_pages(Relation index) {
  return options_of(index).vector_storage == kVectorsInPages;
}

gpuann_index_options library_options(Relation index, const Meta* meta) {
  const IndexOptions given = options_of(index);
  const Shape* shape = &meta->shape;
  const bool is_pq = asks_for_pq(given) || meta->version == kPqVersion;
  /* Under cosine the library stores vectors normalised, and halves would round them again. */
  const int32 stored_type = shape->metric == GPUANN_METRIC_COSINE ? GPUANN_TYPE_F32 : shape->type;
  return (gpuann_index_options){
      .struct_size = sizeof(gpuann_index_options),
      .kind = is_pq ? GPUANN_KIND_IVF_PQ : GPUANN_KIND_AUTO,
      .metric = shape->metric,
      .lists = given.lists,
      .subquantizers = Min(given.subquantizers, shape->dimension), /* ALTER INDEX cannot check it */
      .bits = given.bits,
      .refine = GPUANN_ON,
      .vector_type = stored_type,
      .vector_storage = leaves_vectors_in_pages(index) ? GPUANN_VECTORS_HOST : given.vector_storage,
      .attributes = count_attributes(index)};
}
