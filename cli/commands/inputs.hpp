// The files that a command reads, and what the commands do alike with them.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/files/read.hpp"
#include "gpuann.h"

namespace gpuann::cli {

// The metric of the flag, or else the one that the base's file names, or else L2.
int32_t metric_for(int32_t given, const Vectors& base, const Source& source);

// One id for each vector, all of which an index with these options will take; or none, for no file.
std::vector<int64_t> read_row_ids(const Source& source, uint64_t vectors,
                                  const gpuann_index_options& options);

void note_remark(const Vectors& vectors);

}  // namespace gpuann::cli
