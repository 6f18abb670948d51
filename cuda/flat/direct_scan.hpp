// Exact fp32 scores of queries against plain vectors, with no tensor cores. It runs at the speed of
// memory for a few queries, and is what faster paths fall back on.
#pragma once

#include <cstdint>

#include "cuda/pages/pages.hpp"
#include "cuda/runtime/workspace.hpp"
#include "cuda/topk/topk.hpp"

namespace gpuann::cuda {

constexpr uint32_t kDirectGroup = 8;  // DenseKeys::group for these scans

// The rows of an exact search: those of one list, or any that gather_positions() has named.
struct RowRun {
  uint32_t first;
  uint32_t rows;
  const uint32_t* gathered = nullptr;

  // Numbers go from `first` to before first + rows.
  constexpr uint32_t position(uint32_t number) const {
    return gathered != nullptr ? gathered[number] : number;
  }
};

struct MatrixRows;

DenseKeys scan_matrix(const Workspace& workspace, const Queries& queries, const QuerySet& set,
                      const MatrixRows& rows, DenseKeys keys);

// Scores the stored vectors of a run from `first_row` on, as many as `keys` holds. The keys go with
// their numbers in the run, from which RowRun::position() gives their positions.
DenseKeys scan_vectors(const Workspace& workspace, const Queries& queries, const QuerySet& set,
                       const Pages& pages, const RowRun& run, uint32_t first_row, DenseKeys keys);

// Replaces each candidate's key with that of its stored vector's exact score. The first `scored`
// of each query are left as they are.
void rescore_candidates(const Workspace& workspace, const Queries& queries, int count,
                        const Pages& pages, const Candidates& candidates, uint32_t scored = 0);

}  // namespace gpuann::cuda
