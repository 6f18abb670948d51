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

  // Tries `defaults` on rows of the sample, in an `index` that has the new model and all the rows.
  // Gives them back if they find enough of the k nearest, and otherwise gives some that do.
  SearchDefaults calibrate(const Index& index, const Shape& shape, int32_t k,
                           SearchDefaults defaults);

  void forget();

 private:
  void keep_test_queries(size_t bytes_each);
  std::vector<int64_t> search(const Index& index, const Shape& shape, int32_t k, int32_t probes,
                              int32_t rerank) const;

  const Library& library_;
  const gpuann_call_options& call_;
  std::vector<std::byte> sample_;
  std::vector<std::byte> test_queries_;
};

}  // namespace searcher
