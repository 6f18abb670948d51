#include "plugins/postgres/filter/attributes.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "plugins/postgres/pages/page.h"

Fidelity fidelity_of(Oid type) {
  switch (type) {
    case BOOLOID:
    case INT2OID:
    case INT4OID:
    case INT8OID:
    case DATEOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
      return FIDELITY_ORDER;
    case ANYENUMOID:
      return FIDELITY_IDENTITY;
    case UUIDOID:
    case TEXTOID:
      return FIDELITY_HASH;
    default:
      return FIDELITY_NONE;
  }
}

/* Hash indexes and hash partitions store this function's values too, so it cannot change. */
static int64 hash_of(const void* bytes, size_t size) {
  return (int64)hash_bytes_extended(bytes, (int)size, 0);
}

int64 attribute_of(Oid type, Datum value) {
  switch (type) {
    case BOOLOID:
      return DatumGetBool(value);
    case INT2OID:
      return DatumGetInt16(value);
    case INT4OID:
    case DATEOID:
      return DatumGetInt32(value);
    case ANYENUMOID:
      return DatumGetObjectId(value);
    case UUIDOID:
      return hash_of(DatumGetUUIDP(value), UUID_LEN);
    case TEXTOID: {
      const text* string = DatumGetTextPP(value);
      return hash_of(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
    }
    default:
      return DatumGetInt64(value);
  }
}

bool can_compare(Oid type, Oid collation, int32 comparison) {
  if (comparison == GPUANN_COMPARE_EQUAL || comparison == GPUANN_COMPARE_IN) {
    return type != TEXTOID || (OidIsValid(collation) && get_collation_isdeterministic(collation));
  }
  const bool excludes =
      comparison == GPUANN_COMPARE_NOT_EQUAL || comparison == GPUANN_COMPARE_NOT_IN;
  return fidelity_of(type) >= (excludes ? FIDELITY_IDENTITY : FIDELITY_ORDER);
}

void check_attribute_columns(Relation index) {
  const int count = count_attributes(index);
  if (count > GPUANN_MAX_ATTRIBUTES) {
    ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
            errmsg("a gpuann index may have %d columns after its vector, and this has %d",
                   GPUANN_MAX_ATTRIBUTES, count));
  }
  for (int column = 1; column <= count; ++column) {
    if (fidelity_of(index->rd_opcintype[column]) != FIDELITY_NONE) continue;
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("only the first column of a gpuann index may be of type %s",
                   format_type_be(index->rd_opcintype[column])));
  }
}

Attributes attributes_of(Relation index, const Datum* values, const bool* nulls) {
  Attributes attributes = {0};
  for (int a = 0; a < count_attributes(index); ++a) {
    if (nulls[a + 1]) {
      attributes.nulls |= 1 << a;
    } else {
      attributes.values[a] = attribute_of(index->rd_opcintype[a + 1], values[a + 1]);
    }
  }
  return attributes;
}
