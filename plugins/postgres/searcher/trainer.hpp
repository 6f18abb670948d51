// The steps that give an index a model: planning, sampling, training, and checking its recall.
#pragma once

#include <vector>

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

  // Searches for rows of the sample, in an `index` that has the new model and all the rows. Gives
  // the `usual` probes if they find enough of the k nearest, and otherwise defaults that do.
  SearchDefaults calibrate(const Index& index, const Shape& shape, const Breadth& usual) const;

  void forget();

 private:
  void keep_test_queries(size_t bytes_each);

  const Library& library_;
  const gpuann_call_options& call_;
  std::vector<std::byte> sample_;
  std::vector<std::byte> test_queries_;
};

}  // namespace searcher
