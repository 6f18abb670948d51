// What a search of coded lists tells of itself: its Evidence, and the work that it did.
#pragma once

#include "cuda/pages/pages.hpp"
#include "cuda/topk/topk.hpp"
#include "src/backend/blind_spots.hpp"

namespace gpuann::cuda {

struct FinishedSearch {
  Pages pages;
  Candidates probes;      // each query's lists, nearest first
  Candidates candidates;  // see Conclusion::candidates()
  Candidates hits;        // best first; null unless they are re-ranked for evidence
  Queries queries;        // as they would be encoded
  BlindSpots::Rule blind_rule;
  const float* blind_spots;     // see BlindSpots::vectors; may be null
  const float* longest_square;  // may be null
  const uint8_t* skipped;       // [query]
  int64_t k;
  int64_t rerank;          // as in Search
  const uint32_t* scored;  // see Conclusion::scored(); null if none are
};

// Queues the raising of a float to the largest squared length among these stored vectors.
void note_longest(const Workspace& workspace, const PageLayout& layout, const uint8_t* vectors,
                  int64_t count, float* longest_square);

// Both queue their work. `work` must start as zeros.
void gather_evidence(const Workspace& workspace, const FinishedSearch& search, int count,
                     Evidence* evidence);
void count_work(const Workspace& workspace, const FinishedSearch& search, int count, Work* work);

}  // namespace gpuann::cuda
