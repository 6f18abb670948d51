// The steps of k-selection, each queued on the workspace's stream. All memory is within the GPU's
// reach.
#pragma once

#include <cstdint>

#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda::kselect {

// An element and its column as one integer, lower for the better element. See entry.cuh.
using Entry = unsigned long long;

// Rows of the matrix, or a stretch of one row, each cut into parts that get a block apiece.
struct Slab {
  const float* values;  // [rows][columns]
  int64_t rows;
  uint32_t columns;
  uint32_t first_column;  // of the slab, in the whole matrix
  uint32_t part_columns;
};

// The k lowest entries from `lowest` up.
struct Wanted {
  uint32_t k;
  bool largest;
  Entry lowest;
};

// Each row has `total` entries, in sorted runs of `length`. Its last run may be shorter.
struct Runs {
  Entry* entries;  // [rows][total]
  int64_t rows;
  int64_t total;
  int64_t length;
};

struct Answers {
  int64_t* positions;  // [rows][k]
  float* values;       // [rows][k]
};

// Selects from rows of one part each. k is at most kSortEach * threads.
void select_answers(const Workspace& workspace, const Slab& slab, const Wanted& wanted, int threads,
                    const Answers& to);

// Likewise, but makes a run of each part. A part with fewer than k entries is padded.
Runs select_runs(const Workspace& workspace, const Slab& slab, const Wanted& wanted, int threads,
                 Entry* to);

// Merges neighbouring runs in pairs, and keeps at most k of each pair.
Runs merge_pairs(const Workspace& workspace, const Runs& runs, int64_t k, Entry* to);

void write_answers(const Workspace& workspace, const Runs& runs, bool largest, const Answers& to);

}  // namespace gpuann::cuda::kselect
