// Making a table with a new model.
#pragma once

#include <cstdint>
#include <memory>

#include "src/index/settings.hpp"
#include "src/table/table.hpp"

namespace gpuann {

// `rows_are` starts the message, if they are too few.
void check_trainable(int32_t dimension, const Settings& settings, const char* rows_are,
                     int64_t rows);

// In both, `chosen` comes from settings_for_training(). This table is empty.
std::unique_ptr<Table> train_table(Context& context, const Settings& chosen, const Rows& rows,
                                   Call& call);

// This one is trained on the vectors that `old` stores, and holds its rows.
std::unique_ptr<Table> retrain_table(const Table& old, const Settings& chosen, Call& call);

// The arguments of gpuann_estimate_memory().
gpuann_memory_estimate estimate_memory(Context& context, int32_t dimension,
                                       const gpuann_index_options& options, int64_t rows);

}  // namespace gpuann
