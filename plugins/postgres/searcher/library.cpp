#include "plugins/postgres/searcher/library.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "plugins/common/library.h"
#include "plugins/postgres/searcher/memory_limit.hpp"

namespace searcher {
namespace {

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

uint64_t total_memory() {
  const uint64_t machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min(machine, memory_limit(read_file));
}

// Of resolved devices, such as "cuda:1,cuda:2".
int32_t first_gpu(const char* devices) {
  const char* colon = std::strchr(devices, ':');
  return colon != nullptr ? std::atoi(colon + 1) : 0;
}

void check_budget(uint64_t needed, uint64_t budget, const char* setting) {
  if (needed <= budget) return;
  const auto megabytes = [](uint64_t bytes) { return std::to_string(((bytes - 1) >> 20) + 1); };
  throw Failure(OUTCOME_TOO_LARGE, "it needs " + megabytes(needed) + " MB, but " + setting +
                                       " allows " + megabytes(budget) + " MB");
}

}  // namespace

Library::Library(const Configuration& configuration) {
  gpuann_error error;
  api_ = plugin_open_library(&error);
  if (api_ == nullptr) throw Failure(OUTCOME_FAILED, error.message);

  host_budget_bytes_ = configuration.host_budget_bytes;
  if (host_budget_bytes_ == 0) host_budget_bytes_ = total_memory() / 2;
  auto options = sized<gpuann_context_options>();
  options.threads = configuration.threads;
  options.gpu_budget_bytes = configuration.gpu_budget_bytes;
  options.host_budget_bytes = host_budget_bytes_;
  call(&gpuann_api::context_create, configuration.devices.c_str(), &options, &context_);

  const gpuann_context_info info = context_info();
  auto need = sized<gpuann_memory_estimate>();
  call(&gpuann_api::estimate_memory, context_, 1, nullptr, 1, &need);
  (info.gpu_count == 0 ? scratch_.host : scratch_.gpu) = need.scratch_bytes;
  if (info.gpu_count == 0) return;
  auto gpu = sized<gpuann_gpu_info>();
  call(&gpuann_api::get_gpu_info, first_gpu(info.devices), &gpu);
  gpu_budget_bytes_ = options.gpu_budget_bytes != 0 ? options.gpu_budget_bytes : gpu.memory_bytes;
  call(&gpuann_api::context_create, "cpu", &options, &cpu_context_);
}

void Library::check(gpuann_status status, const gpuann_error& error) {
  switch (status) {
    case GPUANN_OK:
      return;
    case GPUANN_OUT_OF_MEMORY:
      throw Failure(OUTCOME_TOO_LARGE, error.message);
    case GPUANN_CORRUPT_DATA:
    case GPUANN_INVALID_ARGUMENT:  // backends check all but what they read from the pages
      throw Failure(OUTCOME_DAMAGED, error.message);
    case GPUANN_DEVICE_LOST:
      std::fprintf(stderr, "gpuann_searcher: %s\n", error.message);
      std::_Exit(EXIT_FAILURE);
    default:
      throw Failure(OUTCOME_FAILED, error.message);
  }
}

gpuann_context_info Library::context_info() const {
  auto info = sized<gpuann_context_info>();
  call(&gpuann_api::context_get_info, context_, &info);
  if (cpu_context_ == nullptr) return info;
  auto of_cpu = sized<gpuann_context_info>();
  call(&gpuann_api::context_get_info, cpu_context_, &of_cpu);
  info.host_bytes += of_cpu.host_bytes;
  return info;
}

gpuann_index_info Library::index_info(const Index& index) const {
  auto info = sized<gpuann_index_info>();
  call(&gpuann_api::index_get_info, index.get(), &info, nullptr);
  return info;
}

gpuann_index_options Library::index_options(const Index& index) const {
  auto options = sized<gpuann_index_options>();
  call(&gpuann_api::index_get_info, index.get(), nullptr, &options);
  return options;
}

Index Library::create_index(int32_t dimension, const gpuann_index_options& options) const {
  gpuann_index* index = nullptr;
  call(&gpuann_api::index_create, context_, dimension, &options, &index);
  return {index, api_->index_destroy};
}

Index Library::load_model(Bytes model, const Shape& shape, int32_t vector_storage) const {
  auto options = sized<gpuann_index_options>();
  options.vector_storage = vector_storage;
  gpuann_index* index = nullptr;
  call(&gpuann_api::index_load_memory, context_, model.data(), model.size(), &options, &index,
       nullptr);
  Index loaded(index, api_->index_destroy);
  if (index_info(loaded).dimension != shape.dimension) {
    throw Failure(OUTCOME_DAMAGED, "the model is for vectors of another dimension");
  }
  return loaded;
}

Index Library::without_vectors(const Index& index, Place place) const {
  auto options = sized<gpuann_index_options>();
  options.refine = GPUANN_OFF;
  gpuann_index* copy = nullptr;
  call(&gpuann_api::index_copy, index.get(), context_of(place), &options, &copy, nullptr);
  return {copy, api_->index_destroy};
}

std::shared_ptr<gpuann_predicates> Library::create_predicates(const Questions& questions) const {
  if (questions.conditions.empty()) return nullptr;
  gpuann_predicates* predicates = nullptr;
  call(&gpuann_api::predicates_create, context_, questions.offsets.size() - 1,
       questions.conditions.data(), questions.conditions.size(), questions.offsets.data(),
       questions.members.data(), questions.members.size(), &predicates, nullptr);
  return {predicates, api_->predicates_destroy};
}

std::shared_ptr<gpuann_filter> Library::create_filter(const Questions& questions) const {
  if (!questions.allowed) return nullptr;
  gpuann_filter* filter = nullptr;
  call(&gpuann_api::filter_create, context_, GPUANN_FILTER_ALLOW_IDS, questions.allowed->data(),
       questions.allowed->size(), &filter, nullptr);
  return {filter, api_->filter_destroy};
}

Hits Library::search(const Index& index, const Shape& shape, const Questions& questions,
                     const gpuann_call_options& call_options) const {
  const Bytes queries = questions.vectors;
  const Breadth& breadth = questions.breadth;
  const size_t count = queries.size() / vector_bytes(&shape);
  const auto predicates = create_predicates(questions);
  const auto filter = create_filter(questions);
  auto options = sized<gpuann_search_options>();
  options.predicates = predicates.get();
  options.filter = filter.get();
  options.probes = breadth.probes;
  options.rerank = breadth.rerank;
  options.recall = breadth.recall;
  Hits hits{std::vector<int64_t>(count * breadth.k), std::vector<float>(count * breadth.k)};
  call(&gpuann_api::index_search, index.get(), queries.data(), shape.type, count, breadth.k,
       &options, hits.ids.data(), hits.distances.data(), nullptr, &call_options);
  return hits;
}

Memory Library::estimate(int32_t dimension, gpuann_index_options options, Form form, Place place,
                         int64_t rows) const {
  if (form == FORM_CODES) {
    options.refine = GPUANN_OFF;
    options.rerank = 0;
  }
  if (options.kind == GPUANN_KIND_AUTO && options.bits == 0) {
    options.components = options.bits = 1;
  }
  auto limits = sized<gpuann_limits>();
  call(&gpuann_api::get_limits, &limits);
  const int64_t most = limits.max_rows / (options.kind == GPUANN_KIND_AUTO ? 2 : 1);  // two lists
  if (rows > most) {
    throw Failure(OUTCOME_TOO_LARGE, "it has " + std::to_string(rows) + " rows, and the limit is " +
                                         std::to_string(most));
  }
  auto need = sized<gpuann_memory_estimate>();
  call(&gpuann_api::estimate_memory, context_of(place), dimension, &options, rows, &need);
  return {need.gpu_bytes, need.host_bytes};
}

Memory Library::estimate_training(const TrainingRequest& request) const {
  auto need = sized<gpuann_memory_estimate>();
  call(&gpuann_api::estimate_memory, context_, request.shape.dimension, &request.options,
       request.rows, &need);
  return on_device(need.training_bytes);
}

bool Library::fits(const Memory& memory) const {
  const Memory all = memory + scratch_;
  return all.gpu <= gpu_budget_bytes_ && all.host <= host_budget_bytes_;
}

void Library::check_fit(const Memory& memory) const {
  const Memory all = memory + scratch_;
  check_budget(all.gpu, gpu_budget_bytes_, "gpuann.gpu_memory");
  check_budget(all.host, host_budget_bytes_, "gpuann.host_memory");
}

}  // namespace searcher
