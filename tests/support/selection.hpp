// Rows that are awkward for k-selection, and the right answer for any.
#pragma once

#include <cstdint>

#include "tests/support/data.hpp"
#include "tests/support/handles.hpp"
#include "tests/support/verdict.hpp"

namespace gpuann::test {

// Each row follows one of the patterns, in turn: random, sorted, all equal, full of NaN and so on.
constexpr int64_t kPatterns = 12;
Matrix awkward_rows(int64_t rows, int32_t columns, uint64_t seed);

// In both directions, and on a GPU by each method, the bytes are those that sorting gives.
Verdict every_method_selects(const Context& context, const Matrix& matrix, int64_t k,
                             const Call& call = {});

}  // namespace gpuann::test
