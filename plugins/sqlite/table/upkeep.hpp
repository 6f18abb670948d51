// Training a vector column, and giving its rows their codes. Writes store only vectors and leave
// this to the commit, so a bulk load trains once and encodes in batches. A row without a code is
// still found: whoever loads it encodes it.
#pragma once

#include "plugins/sqlite/cache/connection.hpp"

namespace gpuann::sqlite {

// Replaces or discards a model that no longer fits the rows, and otherwise encodes the recent rows
// once they are many. Most calls find nothing to do, and those leave the device unopened.
void keep_up(VectorStorage& storage, Connection& connection);

// Replaces the model and every code, of a column that is not flat.
void train(VectorStorage& storage, Connection& connection);

}  // namespace gpuann::sqlite
