/* The index's further columns, as the library's attributes. Attribute a is column a + 1.
 *
 * A uuid or a text becomes a hash, so a row that the index gives for one must be tested again. An
 * enum becomes its OID, which is in no order. These numbers are part of the page format. */
#ifndef GPUANN_PLUGINS_POSTGRES_FILTER_ATTRIBUTES_H
#define GPUANN_PLUGINS_POSTGRES_FILTER_ATTRIBUTES_H

#include "postgres.h"

#include "utils/relcache.h"

#include "plugins/postgres/shape.h"

/* Which comparisons of attributes agree with those of the values. */
typedef enum Fidelity {
  FIDELITY_NONE, /* the type cannot be an attribute */
  FIDELITY_HASH,
  FIDELITY_IDENTITY,
  FIDELITY_ORDER
} Fidelity;

/* A `type` is the input type of an operator class. */
Fidelity fidelity_of(Oid type);

int64 attribute_of(Oid type, Datum value);

/* Whether a row whose value compares so, by a GPUANN_COMPARE_EQUAL or the like, has an attribute
 * that does.
 */
bool can_compare(Oid type, Oid collation, int32 comparison);

/* Refuses an index that has too many columns, or one of another type. */
void check_attribute_columns(Relation index);

/* `values` and `nulls` are of all the index's columns. */
Attributes attributes_of(Relation index, const Datum* values, const bool* nulls);

#endif
