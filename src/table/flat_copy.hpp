// Copying rows into a flat table, where they can be searched exactly.
#pragma once

#include <memory>
#include <span>

#include "src/table/table.hpp"

namespace gpuann {

// The copy holds each row as decode_row() gives it, and takes the same queries as `table`.
std::unique_ptr<Table> flat_copy(const Table& table, std::span<const Location> locations,
                                 Call& call);

}  // namespace gpuann
