// libgpuann and its context. Beside a GPU it has a second on the CPU, for what does not fit there.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpuann.h"
#include "plugins/common/sized.hpp"
#include "plugins/postgres/searcher/bytes.hpp"
#include "plugins/postgres/searcher/failure.hpp"

namespace searcher {

// A number that is 0 asks for the default.
struct Configuration {
  std::string devices;
  uint64_t gpu_budget_bytes = 0;
  uint64_t host_budget_bytes = 0;
  int32_t threads = 0;
};

using gpuann::plugin::sized;
using Index = std::shared_ptr<gpuann_index>;

// As in REQUEST_SEARCH.
struct Questions {
  Breadth breadth{};
  std::span<const int64_t> offsets{};  // one more than there are predicates
  std::span<const gpuann_condition> conditions{};
  std::span<const int64_t> members{};
  std::optional<std::span<const int64_t>> allowed{};
  Bytes vectors{};
};

// k for each query.
struct Hits {
  std::vector<int64_t> ids;
  std::vector<float> distances;
};

// Of indexes, on each GPU and on the host.
struct Memory {
  uint64_t gpu = 0;
  uint64_t host = 0;

  Memory operator+(const Memory& other) const { return {gpu + other.gpu, host + other.host}; }
};

// `cpu` is only for a process that has a GPU.
enum class Place { usual, cpu };

class Library {
 public:
  explicit Library(const Configuration& configuration);

  const gpuann_api& api() const { return *api_; }
  bool has_gpu() const { return gpu_budget_bytes_ != 0; }
  uint64_t gpu_budget_bytes() const { return gpu_budget_bytes_; }
  uint64_t host_budget_bytes() const { return host_budget_bytes_; }

  // Calls a function of the table, and throws a Failure if it fails. A lost GPU ends the process,
  // since only a new one can use it again.
  template <class Function, class... Arguments>
  void call(Function gpuann_api::*function, Arguments... arguments) const {
    gpuann_error error;
    check((api_->*function)(arguments..., &error), error);
  }

  gpuann_context_info context_info() const;
  gpuann_index_info index_info(const Index& index) const;
  gpuann_index_options index_options(const Index& index) const;

  Index create_index(int32_t dimension, const gpuann_index_options& options) const;
  Index load_model(Bytes model, const Shape& shape, int32_t vector_storage) const;
  Index without_vectors(const Index& index, Place place) const;

  Hits search(const Index& index, const Shape& shape, const Questions& questions,
              const gpuann_call_options& call_options) const;

  // A code that is left to training is taken at its smallest. Throws OUTCOME_TOO_LARGE if the rows
  // are too many for any memory.
  Memory estimate(int32_t dimension, gpuann_index_options options, Form form, Place place,
                  int64_t rows) const;

  // On the high side.
  Memory estimate_training(const TrainingRequest& request) const;

  // So many bytes of the device that is searched.
  Memory on_device(uint64_t bytes) const { return has_gpu() ? Memory{bytes, 0} : Memory{0, bytes}; }

  // Whether the budgets hold so much, beside the scratch. The second throws OUTCOME_TOO_LARGE if
  // not.
  bool fits(const Memory& memory) const;
  void check_fit(const Memory& memory) const;

 private:
  static void check(gpuann_status status, const gpuann_error& error);

  gpuann_context* context_of(Place place) const {
    return place == Place::cpu ? cpu_context_ : context_;
  }

  // Each is null if the questions have none.
  std::shared_ptr<gpuann_predicates> create_predicates(const Questions& questions) const;
  std::shared_ptr<gpuann_filter> create_filter(const Questions& questions) const;

  const gpuann_api* api_ = nullptr;
  gpuann_context* context_ = nullptr;  // these two last until the process ends
  gpuann_context* cpu_context_ = nullptr;
  uint64_t gpu_budget_bytes_ = 0;  // 0 on the CPU
  uint64_t host_budget_bytes_ = 0;
  Memory scratch_;
};

}  // namespace searcher
