// Spreading new rows over the devices of a table.
#pragma once

#include <cstdint>
#include <functional>
#include <variant>

#include "src/table/change.hpp"

namespace gpuann {

using NewRows = std::variant<Rows, EncodedRows>;

// Refuses `count` more rows if the table cannot hold them.
void check_room(const Table& table, int64_t count);

// Gets the number of rows written so far, between two pieces and after the last. It may throw.
using AfterPiece = std::function<void(int64_t)>;

// Adds rows, at least one: all of them, or none. Gives the number that replaced others.
int64_t insert_rows(Table& table, const NewRows& rows, const NewIds& ids, KnownIds known,
                    Call& call, const AfterPiece& after_piece = {});

}  // namespace gpuann
