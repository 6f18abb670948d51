// Training an index: first the coarse quantizer, then the code, and then InvertedLists are made for
// that model. Also when training is due, and the memory that an index would take.
#pragma once

#include <cstdint>
#include <memory>

#include "gpuann.h"
#include "src/context/context.hpp"
#include "src/index/settings.hpp"
#include "src/ivf/training.hpp"
#include "src/lists/inverted_lists.hpp"

namespace gpuann {

// Up to here exact search is about as fast as IVF-PQ, and codebooks would have too few points.
constexpr int64_t kMostExactRows = 10'000;

// Here and below, `chosen` comes from settings_for_training(). These lists are empty.
std::unique_ptr<InvertedLists> train_invlists(Context& context, const Settings& chosen,
                                              const Rows& rows, Call& call);

// These are trained on the vectors that `old` stores, and hold its rows.
std::unique_ptr<InvertedLists> retrain_invlists(const InvertedLists& old, const Settings& chosen,
                                                Call& call);

// Whether an index of so many rows should be trained, or trained again.
bool is_training_due(const Settings& settings, bool trained, int64_t rows, double drift);

// The arguments of gpuann_estimate_memory().
gpuann_memory_estimate estimate_memory(Context& context, int32_t dimension,
                                       const gpuann_index_options& options, int64_t rows);

}  // namespace gpuann
