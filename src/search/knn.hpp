// Exact search of the caller's vectors, with no index.
#pragma once

#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"
#include "src/base/call.hpp"

namespace gpuann {

class Context;

void search_exactly(Context& context, Metric metric, const Rows& vectors, const Rows& queries,
                    const Results& results, Call& call);

}  // namespace gpuann
