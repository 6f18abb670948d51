// The gpuann library, with handles that own and statuses that throw.
#pragma once

#include <memory>

#include "gpuann.h"
#include "plugins/common/sized.hpp"
#include "plugins/sqlite/base/statement.hpp"

namespace gpuann::sqlite {

using plugin::sized;

// Opens the library on first use.
const gpuann_api& api();
const gpuann_limits& limits();

class LibraryError : public Error {
 public:
  LibraryError(gpuann_status status, const gpuann_error& error);

  gpuann_status status() const { return status_; }

 private:
  gpuann_status status_;
};

// Calls a function of the library with all its arguments but the last, the error.
template <class Function, class... Arguments>
void call(Function gpuann_api::*function, Arguments... arguments) {
  gpuann_error error;
  const gpuann_status status = (api().*function)(arguments..., &error);
  if (status != GPUANN_OK) throw LibraryError(status, error);
}

// For the templates of plugins/common.
struct Library {
  template <class... Arguments>
  void call(Arguments... arguments) const {
    sqlite::call(arguments...);
  }
};

struct Destroy {
  void operator()(gpuann_context* context) const { api().context_destroy(context); }
  void operator()(gpuann_filter* filter) const { api().filter_destroy(filter); }
  void operator()(gpuann_index* index) const { api().index_destroy(index); }
  void operator()(gpuann_predicates* predicates) const { api().predicates_destroy(predicates); }
};

using Context = std::unique_ptr<gpuann_context, Destroy>;
using Filter = std::unique_ptr<gpuann_filter, Destroy>;
using Index = std::unique_ptr<gpuann_index, Destroy>;
using Predicates = std::unique_ptr<gpuann_predicates, Destroy>;

Context create_context(const std::string& devices, int32_t threads);
Index create_index(const Context& context, int32_t dimension, const gpuann_index_options& options);

struct IndexFacts {
  IndexFacts() = default;
  explicit IndexFacts(const Index& index);

  gpuann_index_info info = sized<gpuann_index_info>();
  gpuann_index_options options = sized<gpuann_index_options>();
};

// Options for a long call, which end it when the connection is interrupted.
class Interruptible {
 public:
  explicit Interruptible(sqlite3* db);
  Interruptible(const Interruptible&) = delete;

  const gpuann_call_options* options() const { return &options_; }

 private:
  Statement probe_;
  gpuann_call_options options_ = sized<gpuann_call_options>();
};

}  // namespace gpuann::sqlite
