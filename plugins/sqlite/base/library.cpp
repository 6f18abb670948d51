#include "plugins/sqlite/base/library.hpp"

#include "plugins/common/library.h"

namespace gpuann::sqlite {
namespace {

const gpuann_api& open_library() {
  gpuann_error error;
  const gpuann_api* table = plugin_open_library(&error);
  if (table == nullptr) refuse(error.message);
  return *table;
}

gpuann_limits read_limits() {
  auto read = sized<gpuann_limits>();
  call(&gpuann_api::get_limits, &read);
  return read;
}

// Before 3.41, running a statement is the only way to learn of sqlite3_interrupt.
int32_t is_interrupted(void* probe, const char*, int64_t, int64_t) {
  try {
    static_cast<Statement*>(probe)->run().step();
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}

}  // namespace

const gpuann_api& api() {
  static const gpuann_api& table = open_library();
  return table;
}

const gpuann_limits& limits() {
  static const gpuann_limits read = read_limits();
  return read;
}

// A full device is not SQLITE_NOMEM, which would hide the message and end the transaction.
LibraryError::LibraryError(gpuann_status status, const gpuann_error& error)
    : Error(status == GPUANN_CANCELLED ? SQLITE_INTERRUPT : SQLITE_ERROR,
            status == GPUANN_CANCELLED ? "interrupted" : error.message),
      status_(status) {}

Context create_context(const std::string& devices, int32_t threads) {
  auto options = sized<gpuann_context_options>();
  options.threads = threads;
  gpuann_context* context = nullptr;
  call(&gpuann_api::context_create, devices.c_str(), &options, &context);
  return Context(context);
}

Index create_index(const Context& context, int32_t dimension, const gpuann_index_options& options) {
  gpuann_index* index = nullptr;
  call(&gpuann_api::index_create, context.get(), dimension, &options, &index);
  return Index(index);
}

IndexFacts::IndexFacts(const Index& index) {
  call(&gpuann_api::index_get_info, index.get(), &info, &options);
}

Interruptible::Interruptible(sqlite3* db) : probe_(db, "SELECT 1") {
  options_.progress = is_interrupted;
  options_.progress_user = &probe_;
}

}  // namespace gpuann::sqlite
