// What scans hand to top-k selection, and what that hands on. All pointers are for kernels. A hit
// is a row in a query's answer, a candidate one that may be, and `keep` is the k of the top-k.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cuda/runtime/memory.hpp"
#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// The queries of a batch.
struct Queries {
  const float* values;
  int dimension;
  bool inner_product;              // the score is minus that; otherwise it is the squared distance
  const float* lengths = nullptr;  // [query], for centroids that have bonuses

  __device__ const float* operator[](uint32_t query) const {
    return values + size_t{query} * dimension;
  }
};

// Some of them.
struct QuerySet {
  int count = 0;
  uint32_t first = 0;
  const uint32_t* numbers = nullptr;  // if null, they are numbered on from `first`

  __device__ uint32_t operator[](uint32_t i) const {
    return numbers != nullptr ? numbers[first + i] : first + i;
  }

  // Up to `most` of them, from the one at `start`.
  QuerySet part(int start, int most) const {
    return {most < count - start ? most : count - start, first + start, numbers};
  }
};

struct alignas(8) Candidate {
  uint32_t key;       // of its score
  uint32_t position;  // of a row; or the number of a list
};

// A buffer of candidates for each query.
struct Candidates {
  Candidate* items = nullptr;
  uint32_t* counts = nullptr;  // above the capacity if some did not fit
  uint32_t capacity = 0;

  Candidates() = default;
  Candidates(Arena& arena, size_t queries, size_t room)
      : items(arena.take<Candidate>(queries * room)),
        counts(arena.take<uint32_t>(queries)),
        capacity(static_cast<uint32_t>(room)) {}

  __device__ Candidate* of(uint32_t query) const { return items + size_t{query} * capacity; }
};

// Where each query's best hits go, best first. Null parts are left out.
struct Destination {
  int64_t* ids = nullptr;  // [query][keep], padded
  float* distances = nullptr;
  int64_t* counts = nullptr;
  float factor = 1;  // distance = factor * score

  Candidates kept;
  bool append = false;  // to what `kept` holds already

  // [query]: non-zero for a query that gets no hits.
  const uint8_t* skipped = nullptr;

  // [query]: set to 1 for a query whose candidates were not good enough, which must then be
  // searched in another way. If null, approximate scores that are too close are taken as they are.
  uint8_t* retries = nullptr;
};

// The key of every row that a query scans, and the least key of each group of rows. Unlike the
// above, these are indexed by a query's place in its QuerySet.
struct DenseKeys {
  static constexpr size_t kRowBytes = 5;  // a key, and its share of the minima and page tables

  uint32_t* keys = nullptr;    // [query][stride]
  uint32_t* minima = nullptr;  // [query][stride / group]
  uint32_t stride = 0;
  uint32_t group = 0;  // a power of two, from 4 to kPageRows

  // Rows to look at, in whole groups; those that do not exist have kNoKey.
  uint32_t length = 0;
  const uint32_t* lengths = nullptr;  // [query], in place of `length`

  // Where the rows are: in a run from one position, or in the pages named here.
  uint32_t first_position = 0;
  const uint32_t* entries = nullptr;  // [query][stride / kPageRows]
};

// The launcher of block_topk(), with a block for each query.
class TopK {
 public:
  // Takes scratch to keep the `keep` best of up to `queries` queries at a time.
  TopK(Arena& arena, size_t queries, uint32_t keep)
      : keep_(keep),
        room_(room_for(keep)),
        spill_(arena.take<Candidate>(queries * scratch_bytes(keep) / sizeof(Candidate))) {}

  // For one query. Hits that do not fit in shared memory are sorted in scratch.
  static size_t scratch_bytes(uint32_t keep) {
    constexpr size_t kMostShared = size_t{80} << 10;
    const size_t bytes = room_for(keep) * sizeof(Candidate);
    return bytes > kMostShared ? bytes : 0;
  }

  // `width` is how many threads the source can keep busy; a large `keep`, or few queries, get more.
  // Defined in topk.cuh.
  template <class Source, class Rescorer>
  void run(const Workspace& workspace, const QuerySet& queries, const Source& source,
           const Rescorer& rescorer, const Destination& destination, int64_t width = 0) const;

  // For kernels that call block_topk() themselves.
  uint32_t keep() const { return keep_; }
  uint32_t room() const { return room_; }
  Candidate* spill() const { return spill_; }
  Grid grid(int blocks, int threads) const {
    return {static_cast<unsigned>(blocks), threads,
            spill_ != nullptr ? 0 : room_ * sizeof(Candidate)};
  }

 private:
  // Beyond `keep`: for what a loose bound lets in, and for scores too close to call.
  static uint32_t room_for(uint32_t keep) { return keep + std::min(keep, 256 + keep / 8) + 64; }

  uint32_t keep_;
  uint32_t room_;
  Candidate* spill_;
};

}  // namespace gpuann::cuda
