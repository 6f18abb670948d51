// gpuann.h with destructors and exceptions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/files/read.hpp"
#include "cli/text.hpp"
#include "gpuann.h"

namespace gpuann::cli {

// A struct of the header, with all its defaults.
template <class Struct>
Struct sized() {
  Struct value{};
  value.struct_size = sizeof value;
  return value;
}

// Calls a function of the library, and fails with its message.
template <class Function, class... Arguments>
void check(Function function, Arguments... arguments) {
  gpuann_error error;
  if (function(arguments..., &error) != GPUANN_OK) fail(error.message);
}

gpuann_limits limits();

// The vectors to index or to search among. Fails from the file's header, before its data is read,
// if they have more components than the library takes, or more rows than `most_rows`.
Vectors read_base(const Source& source, uint64_t most_rows = UINT64_MAX);

struct Hits {
  Hits(int64_t query_count, int64_t slots)
      : k(slots), ids(query_count * k), distances(query_count * k), counts(query_count) {}

  int64_t queries() const { return static_cast<int64_t>(counts.size()); }
  std::span<const int64_t> ids_of(int64_t query) const {
    return std::span(ids).subspan(query * k, counts[query]);
  }

  int64_t k;
  std::vector<int64_t> ids;      // [query][k]
  std::vector<float> distances;  // [query][k]
  std::vector<int64_t> counts;   // [query]
};

struct ContextSettings {
  std::string devices = "auto";
  gpuann_context_options options = sized<gpuann_context_options>();
};

class Context {
 public:
  explicit Context(const ContextSettings& settings);

  const gpuann_context* handle() const { return handle_.get(); }
  gpuann_context_info info() const;

  // Such as "cuda:0 (NVIDIA H100)", or "cpu (8 threads; no GPU: ...)".
  std::string description() const;

  // CUDA's number for the first device, which must be a GPU.
  int32_t first_gpu() const;
  gpuann_gpu_info first_gpu_info() const;

  void knn(int32_t metric, const Vectors& base, const Vectors& queries, Hits& hits,
           const gpuann_call_options* call) const;

 private:
  std::shared_ptr<gpuann_context> handle_;
};

class Index {
 public:
  static Index create(const Context& context, int32_t dimension,
                      const gpuann_index_options& options);
  static Index load(const Context& context, const std::string& path,
                    const gpuann_index_options& options = sized<gpuann_index_options>());

  gpuann_index* handle() const { return handle_.get(); }
  gpuann_index_info info() const;
  gpuann_index_options options() const;

  // Such as "ivf-pq, 60000 x 784, l2, 256 lists, 98 sub-quantizers of 8 bits".
  std::string description() const;

  // Writes to the slots of `hits` from those of query `first` on.
  void search(const Vectors& queries, const gpuann_search_options& options, Hits& hits,
              int64_t first, const gpuann_call_options* call) const;
  void save(const std::string& path, int32_t format) const;

 private:
  explicit Index(gpuann_index* handle) : handle_(handle, gpuann_index_destroy) {}

  std::shared_ptr<gpuann_index> handle_;
};

}  // namespace gpuann::cli
