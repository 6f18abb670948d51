#include "plugins/postgres/index/row.h"

#include "plugins/postgres/filter/attributes.h"
#include "plugins/postgres/vector.h"

bool form_row(Relation index, const Meta* meta, const ItemPointerData* tid, const Datum* values,
              const bool* nulls, Row* row) {
  const char* vector = nulls[0] ? NULL : components_of(&meta->shape, values[0]);
  *row = (Row){*tid, vector, attributes_of(index, values, nulls)};
  return vector || keeps_blanks(meta);
}
