// The true neighbours of queries among the vectors that a table stores.
#pragma once

#include <cstdint>
#include <vector>

#include "src/filter/filter.hpp"
#include "src/table/table.hpp"

namespace gpuann {

// Gives their ids, [query][k], as a search would. `filter` may be null.
std::vector<int64_t> find_true_ids(const Table& table, const Filter* filter, const Rows& queries,
                                   int64_t k, Call& call);

}  // namespace gpuann
