// Rows as backends send them, and as the library takes them.
#pragma once

#include <vector>

#include "plugins/postgres/searcher/bytes.hpp"
#include "plugins/postgres/searcher/library.hpp"

namespace searcher {

// Each field has a record for each row, or is empty.
struct Rows {
  std::span<const int64_t> ids;
  std::span<const int64_t> attributes;
  Bytes vectors;
};

// In magnitude. For halves it gives the next power of two, and for a tiny vector infinity.
float largest_component(Bytes vectors, const Shape& shape);

// Adds them, in place of any that have their ids.
void put_rows(const Library& library, gpuann_index* index, const Shape& shape, const Rows& rows);

}  // namespace searcher
