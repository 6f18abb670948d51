// The commands: a struct for the arguments of each, and a function that runs it. A path that was
// not given is empty.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/commands/tuning.hpp"
#include "cli/library.hpp"
#include "gpuann.h"

namespace gpuann::cli {

struct BuildCommand {
  Source base{Role::base};
  Source row_ids{Role::row_ids};
  std::string output;
  ContextSettings context;
  gpuann_index_options options = sized<gpuann_index_options>();
  Target target;
  Source queries{Role::queries};  // to tune on
};
void run(const BuildCommand& command);

// What `search` and `knn` share.
struct QuerySettings {
  Source queries{Role::queries};
  int64_t k = 0;
  Source truth{Role::truth};
  std::string ids_output;
  std::string distances_output;
  int32_t repeat = 0;
  bool stages = false;
  bool report = false;
};

struct SearchCommand {
  std::string index;
  QuerySettings query;
  ContextSettings context;
  gpuann_index_options placement = sized<gpuann_index_options>();
  gpuann_search_options options = sized<gpuann_search_options>();
  double target_recall = 0;
};
void run(const SearchCommand& command);

struct KnnCommand {
  Source base{Role::base};
  QuerySettings query;
  ContextSettings context;
  int32_t metric = 0;
};
void run(const KnnCommand& command);

struct InfoCommand {
  std::string index;
  ContextSettings context{.devices = "cpu"};
};
void run(const InfoCommand& command);

struct ConvertCommand {
  std::string input;
  std::string output;
  int32_t format = 0;
};
void run(const ConvertCommand& command);

struct BenchGridCommand {
  std::string index;
  Source queries{Role::queries};
  std::string csv;
  int64_t k = 10;
  std::vector<int32_t> batches = {1, 4, 16, 64, 256, 1024, 4096, 16384};
  std::vector<int32_t> probes = {1, 4, 8, 16, 32, 64, 128, 256};
  ContextSettings context;
  std::string baseline = "cpu";
  gpuann_index_options placement = sized<gpuann_index_options>();
  gpuann_search_options options = sized<gpuann_search_options>();
};
void run(const BenchGridCommand& command);

struct BenchSelectCommand {
  int32_t rows = 10000;
  int32_t columns = 40000;
  int32_t k = 100;
  bool sweep = false;
  int32_t iterations = 10;
  ContextSettings context;
  gpuann_select_options options = sized<gpuann_select_options>();
};
void run(const BenchSelectCommand& command);

}  // namespace gpuann::cli
