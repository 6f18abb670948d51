// Rows as backends send them, and as the library takes them.
#pragma once

#include <vector>

#include "plugins/postgres/searcher/bytes.hpp"
#include "plugins/postgres/searcher/library.hpp"

namespace searcher {

// Each field has a record for each row, or is empty.
struct Rows {
  std::vector<int64_t> ids;
  std::span<const int64_t> attributes;
  Bytes vectors;
  Bytes codes;  // each after its list
};

// In magnitude. For halves it gives the next power of two, and for a tiny vector infinity. Only
// the inner product has any other use for it, so under the other metrics it is otherwise 0.
float largest_component(Bytes vectors, const Shape& shape);

// Each adds them, in place of any that have their ids. The second takes their codes, and
// copies those to `code_room`, which saves allocating so much for each batch.
void put_rows(const Library& library, const Index& index, const Shape& shape, const Rows& rows);
void put_coded_rows(const Library& library, const Index& index, const Shape& shape,
                    int32_t stored_type, const Rows& rows, std::vector<uint8_t>& code_room);

// Of a code with its list; 0 if the index has no model.
size_t code_bytes(const Library& library, const Index& index);

std::vector<std::byte> encode(const Library& library, const Index& index, const Shape& shape,
                              Bytes vectors, const gpuann_call_options& call);

}  // namespace searcher
