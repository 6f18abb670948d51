// The steps that give an index a model: planning, sampling, training, and checking its recall.
#pragma once

#include <vector>

#include "plugins/common/training.hpp"
#include "plugins/postgres/protocol.h"
#include "plugins/postgres/searcher/library.hpp"

namespace searcher {

class Trainer {
 public:
  Trainer(const Library& library, const gpuann_call_options& call)
      : library_(library), call_(call) {}

  TrainingPlan plan(const TrainingRequest& request);
  void add_sample(Bytes vectors);

  struct Result {
    TrainedModel summary;
    std::vector<std::byte> model;
  };
  Result train(const TrainingRequest& request);

  // Searches for rows of the sample, in an `index` that has the new model and all the rows.
  SearchDefaults calibrate(const Index& index, int32_t k) const;

  void forget();

 private:
  const Library& library_;
  const gpuann_call_options& call_;
  std::vector<std::byte> sample_;
  gpuann::plugin::TestQueries test_queries_;
};

}  // namespace searcher
