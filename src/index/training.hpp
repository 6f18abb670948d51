// Making a table with a new model.
#pragma once

#include <cstdint>
#include <memory>

#include "src/index/settings.hpp"
#include "src/table/table.hpp"
#include "src/training/recipe.hpp"

namespace gpuann {

// `rows_are` starts the message, if they are too few.
void check_trainable(int32_t dimension, const Settings& settings, const char* rows_are,
                     int64_t rows);

// Here and below, `chosen` comes from settings_for_training().
Recipe recipe_for(int32_t dimension, const Settings& chosen);

// This table is empty.
std::unique_ptr<Table> train_table(Context& context, const Settings& chosen, const Rows& rows,
                                   Call& call);

// This one is trained on the vectors that `old` stores, and holds its rows.
std::unique_ptr<Table> retrain_table(const Table& old, const Settings& chosen, Call& call);

}  // namespace gpuann
