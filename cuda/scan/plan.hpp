// The plan of a list-major scan, which serves large batches. A query-major scan reads a list once
// for each query that probes it. This one sorts the (query, list) pairs by list, decodes each list
// once for many queries, and multiplies the two on tensor cores. It writes no score unless that may
// be a hit:
//
//   items   cut the sorted pairs into work items, each some pages of a list by some of its queries
//   sample  scan a part of each query's nearest lists, keeping the minima of groups of rows
//   bound   the k-th of those minima bounds the query's k-th score
//   gather  scan all its lists, keeping the rows under the bound
//   select  the k best of those
//
// Nothing here knows the code. A codec describes its decoder by a DecoderShape, and builds its
// kernels from list_major.cuh. A query asks for a retry if its candidates overflow, or if the codec
// cannot hold or rank it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/scan/code_scan.hpp"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {

// ---- Work items

enum class Pass : uint8_t {
  sample,  // a query's nearest few lists, keeping only minima, from which its bound is found
  gather,  // all its lists, keeping the rows under the bound
};
constexpr int kPasses = 2;

// Each list's pairs start at a multiple of this: a group of the page product.
constexpr uint32_t kGroupPairs = 8;

struct alignas(16) WorkItem {
  uint32_t entry;  // of its first page
  uint32_t pair;   // its first, in WorkItems::pairs
  uint32_t list : 22;
  uint32_t queries : 10;  // 0 marks the end of the work
  uint32_t rows : 24;
  uint32_t part : 8;  // of the list, in the sampling pass
};

static_assert(kMaxLists <= 1 << 22);

struct Pair {
  static constexpr int kMostSampled = 255;

  uint32_t query : 24;
  uint32_t probe : 8;  // meaningful only if it is sampled
};

// How each pass cuts a list into items.
struct ItemLimits {
  int sampled_lists;  // of each query
  int parts;          // of a list that is sampled; any subset of rows gives a valid bound
  int most_queries[kPasses];
  int most_pages[kPasses];
  int page_multiple;  // the pages that a team takes at once in the gathering pass
};

class WorkItems {
 public:
  // Items are handed out by class of cost, the costliest first, so that the last to finish are
  // short (Graham, "Bounds on multiprocessing timing anomalies", 1969).
  static constexpr int kClasses = 8;

  struct Counters {
    uint32_t classes[kPasses][kClasses];
    uint32_t tickets[kPasses];
    uint32_t pairs;
  };

  // A list's pairs, counted apart so that the sampled ones come first. Each has a cache sector to
  // itself, or atomics on neighbours would queue.
  struct alignas(32) ListPairs {
    uint32_t sampled;
    uint32_t others;
    uint32_t first;
    uint32_t first_item[kPasses];  // within its class
  };

  struct View {
    Counters* counters;
    ListPairs* lists;
    uint32_t* ranks;  // [query][probe]: of the pair among its like in the list
    Pair* pairs;
    float* bases;  // beside those, if make() is given some
    uint32_t* group_lists;
    WorkItem* items[kPasses];
  };

  static size_t most_groups(const CodeSearch& search);

  WorkItems(Arena& arena, const CodeSearch& search, const ItemLimits& limits,
            bool has_bases = false);

  // Queues the making of the items, for queries 0 to count - 1. `bases` is [query][probe].
  void make(const Workspace& workspace, const ProbedQueries& input, int count,
            const float* bases = nullptr) const;

  const View& view() const { return view_; }

 private:
  const SearchedLists& lists_;
  ItemLimits limits_;
  View view_{};
};

// ---- The shape of a pass

// The widths of the page product that are compiled. Sampling needs registers for its minima too.
constexpr int widest(Pass pass, bool scaled = false) {
  if (scaled) return pass == Pass::sample ? 32 : 64;
  return pass == Pass::sample ? 64 : 128;
}

// What planning needs to know of a decoder. Its table is whatever it reads from shared memory.
struct DecoderShape {
  int depth;             // components of a decoded row, in whole steps of the page product
  uint32_t table_bytes;  // of the whole table, or if it is streamed of a chunk
  bool streamed;         // the table and the queries pass through shared memory, a chunk at a time
  bool resident;         // a whole decoded row fits in registers, for all the queries of an item
  bool scaled = false;   // each query's products are to be multiplied by a factor
};

constexpr int kStreamedDepth = 64;    // components of a chunk that is streamed
constexpr int kResidentColumns = 64;  // queries by which a resident row is multiplied at a time

constexpr int narrower(int columns) { return columns > 64 ? columns - 32 : columns - 16; }

// The least that holds `queries`.
constexpr int columns_for(int queries, bool resident) {
  return queries > 64 && !resident ? round_up(queries, 32) : round_up(queries, 16);
}

// A block stays on its multiprocessor, and is split into teams that each draw items until none is
// left. So one team's decoding and set-up overlap another's products.
struct ScanShape {
  static constexpr int kWarps = 16;
  static constexpr int kMostResidentQueries = 4 * kResidentColumns;  // of an item
  static constexpr int kMostIterations = 32;  // pages of an item for each warpgroup

  int warpgroups;  // of a team: 1, 2 or 4
  int queries;     // the most in an item
  int depth;
  uint32_t table_bytes;  // of the whole table, or if it is streamed of a chunk
  int stages;            // 0 unless it is streamed
  Pass pass;
  bool scaled;

  // In shared memory. fit() works them out, or kernels would for each hit, which costs 9%.
  struct {
    uint32_t first_team;
    uint32_t next_team;
    uint32_t limits;  // within a team
  } offsets;

  static bool can_hold(const DecoderShape& decoder, size_t shared_bytes);

  // The shape nearest to `queries` that fits, with as many teams as possible.
  static ScanShape fit(const DecoderShape& decoder, size_t shared_bytes, double queries, Pass pass);

  constexpr int team_warps() const { return 4 * warpgroups; }
  constexpr int teams() const { return kWarps / team_warps(); }

  // Of one query, in one part of a list: one for each row of a page, in each warpgroup.
  constexpr int minima() const { return warpgroups * kPageRows; }

  // Shared memory starts with the table, or with the stages and their barriers.
  constexpr uint32_t stage_bytes() const { return table_bytes + 2 * kStreamedDepth * queries; }
  constexpr uint32_t common_bytes() const {
    return stages != 0 ? stages * stage_bytes() + 128 : table_bytes;
  }

  // A team has its queries unless they are streamed, their factors if any, four words more for
  // each, two items, and its warps' queues.
  constexpr size_t query_bytes() const {
    return stages != 0 ? 0 : queries * (size_t{2} * depth + (scaled ? sizeof(float) : 0));
  }
  constexpr size_t team_bytes() const {
    const size_t queues =
        pass == Pass::gather ? size_t{8} * tuning::queue_slots(scaled) * team_warps() : 0;
    return round_up(query_bytes() + size_t{16} * queries + 2 * sizeof(WorkItem) + queues,
                    size_t{128});
  }
  constexpr size_t shared_bytes() const { return common_bytes() + teams() * team_bytes(); }
};

// A pair's b is the vector that the decoded rows are multiplied by, and its base the part of the
// score that all rows of the list share.
struct alignas(8) PairTerms {
  float square;  // |b|^2
  float base;
};

// For a streamed table, every pair's b is written out beforehand.
struct StagedPairs {
  static constexpr uint32_t kGroupBytes = 2 * kStreamedDepth * kGroupPairs;

  std::byte* halves;  // [chunk][group], each as the page product takes it
  PairTerms* terms;   // [pair]
  uint32_t groups;    // that there is room for
};

// Sizes the two passes from k and the lengths of the lists.
struct ScanPlan {
  ScanPlan(const CodeSearch& search, const DecoderShape& decoder);

  // That the sampling pass writes for each query.
  size_t minima() const {
    return static_cast<size_t>(limits.sampled_lists) * limits.parts * sample.minima();
  }

  Grid bounding_grid(int queries) const;  // for bound_minima()

  size_t candidates;  // that each query has room for
  ScanShape sample;
  ScanShape gather;
  ItemLimits limits;
};

// Pairs are numbered in 32 bits, and with a very large k or very many lists even one query may not
// fit. make(arena, search) takes the scan's scratch.
template <class Make>
bool list_major_fits(CodeSearch search, Make make) {
  if (search.queries * search.probes > INT32_MAX) return false;
  search.queries = 1;
  Arena sizing;
  make(sizing, search);
  return sizing.peak() <= search.gpu.scratch_cap() / 2;
}

// The argument of a scan's kernel. `Table` is the codec's own; one that is streamed has chunks(),
// and `entries`, which holds one chunk after another.
template <class Table>
struct ScanJob {
  ScanShape shape;
  Table table;
  Pages pages;
  WorkItems::View work;
  StagedPairs staged;
  bool inner_product;
  float longest;         // scaled; no residual is longer
  const float* queries;  // [query][depth], scaled
  const float* units;    // [query]: the true score of one unit

  // Sampling writes [query][sampled_lists][parts][shape.minima()].
  float* minima;
  int sampled_lists;
  int parts;

  // Gathering.
  const float* bounds;  // [query]
  Candidates candidates;
  uint8_t* retries;  // [query]: set if fp16 cannot hold the query
};

}  // namespace gpuann::cuda
