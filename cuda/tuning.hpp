// The numbers by which searches are planned; kselect/ has its own. Times are of an H100.
//
// They are chosen for speed, but they also decide which kernel scores a row, and kernels round
// differently. So they can change an IVF-PQ distance within its error (see codec/pq/rescorer.cuh),
// and with it the order of rows that nearly tie. Exact search gives the same bytes on every path.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace gpuann::cuda::tuning {

// ---- Pieces

// Rows converted or encoded at a time: enough to make the wait after each piece negligible.
constexpr int64_t rows_at_a_time(size_t row_bytes) {
  return static_cast<int64_t>(std::min(size_t{1} << 18, (size_t{256} << 20) / row_bytes));
}

// Several batches of new rows are under way at once, and the first and last of them alone.
constexpr int64_t batch_rows(size_t row_bytes) { return rows_at_a_time(row_bytes) / 2; }

constexpr int64_t kQueriesAtATime = 32768;

// A search that can be cancelled takes fewer, so that a piece lasts about 20 ms. Keeping or
// re-ranking a hit costs as much as scanning some hundred rows.
constexpr double kProductsBetweenCheckpoints = 2e12;
constexpr double kRowsPerHit = 300;

// The most scratch for scores that are written out: of lists, of a scan, and of a fallback scan
// that only repeats the few queries that a faster one gave up on.
constexpr size_t kCoarseScoreBytes = size_t{512} << 20;
constexpr size_t kScanScoreBytes = size_t{512} << 20;
constexpr size_t kRetryScoreBytes = size_t{64} << 20;

// ---- Choosing lists

// The matrix product costs about 15 us more to start than scoring directly.
constexpr bool coarse_on_tensor_cores(int64_t vectors, int64_t lists, int64_t dimension) {
  return vectors >= 8 && static_cast<double>(vectors * lists * (dimension + 64)) > 6e7;
}

// Assigning rows from estimates has a thread for each, so fewer would leave the GPU idle.
constexpr int64_t kFewestEstimatedRows = 1024;

// To label the rows of k-means in that way takes a third of the time of an exact search, once they
// are so many.
constexpr int64_t kFewestAssignedRows = 8192;

// Vectors whose scores are written at a time.
constexpr int coarse_batch(size_t scratch_cap, size_t bytes_each, int64_t most) {
  const size_t budget = std::min(scratch_cap / 4, kCoarseScoreBytes);
  return static_cast<int>(std::clamp(static_cast<int64_t>(budget / bytes_each), int64_t{1}, most));
}

// The k-th of the threads' least scores bounds the k-th score, and does so tightly with about two
// threads for each list kept.
constexpr int64_t probe_threads(int64_t lists, int64_t keep) {
  return std::max(2 * keep, lists / 256);
}

// ---- Selecting

constexpr int kMinimaOfThread = 16;

// Sorting keeps a thread busy for every two hits collected. Idle multiprocessors might as well
// help.
constexpr int64_t select_threads(int queries, int64_t keep, int64_t multiprocessors) {
  return std::max(keep * 5 / 8,
                  std::min<int64_t>(multiprocessors * 256 / std::max(queries, 1), 256));
}

constexpr int kRescoringBlocks = 16;  // on each multiprocessor, at the least

// Scalar codes leave their probes as the estimates rank them, if no more than this share of them is
// in doubt. Those are the last, which hold few of the hits.
constexpr int kProbesPerDoubt = 4;

// The vectors of so few candidates are all asked for at once, since L2 holds them.
constexpr size_t kMostPrefetchedCandidateBytes = size_t{16} << 20;

// A candidate is read over the bus only if it could be a hit with an error of so many deviations.
constexpr float kDoubtfulDeviations = 2;
constexpr uint32_t kFewestSeenErrors = 8;
constexpr double kShareInDoubt = 0.6;  // of the candidates, on text

// ---- Choosing a scan

// Fitted at batches of 32 to 1,024, where the two cross.
constexpr double kTableSecondsPerLookUp = 0.45e-12;
constexpr int kLookUpsAtOnce = 32;  // a row costs whole runs of so many
constexpr double kListMajorStartSeconds = 45e-6;
constexpr double kListMajorSecondsPerComponent = 0.29e-12;  // of each row that is decoded
constexpr double kStagingSecondsPerComponent = 1e-12;  // of each pair, if the table is streamed

// The same for scalar codes.
constexpr double kScalarSecondsPerPair = 10e-9;  // of the query-major scan, to round the query
constexpr double scalar_row_seconds(double code_bytes) { return (code_bytes + 16) / 2.4e12; }
constexpr double kScalarListMajorStartSeconds = 100e-6;
constexpr double scalar_pair_seconds(double components) { return 0.9e-12 + components * 1.2e-15; }
constexpr double kMostEvenImbalance = 2.5;
constexpr double kLeastEvenShare = 0.75;  // of the rows, that a filter allows

// A pass of its list-major scan costs as much as to retry one query in so many.
constexpr int kRetriesInAPass = 32;

// ---- The time of a whole search, by which rounds are weighed against an exact scan

constexpr double kSearchStartSeconds = 55e-6;
constexpr double kPrunedStartSeconds = 250e-6;
constexpr double kSecondsPerByte = 1 / 2.7e12;  // of GPU memory
constexpr double kSecondsPerHostByte = 1 / 40e9;
constexpr double kSecondsPerCandidate = 0.2e-9;  // to keep it, or a probe, among the best
constexpr double kSecondsPerKept = 0.3e-6;       // in the one block that sorts a query's best

// One block sorts a query's probes and scores their origins, however few the queries are.
constexpr double probe_latency(double depth) { return 70e-9 + depth * 0.15e-9; }

// Of one query against one row: directly, and on tensor cores as a half vector or as a code.
constexpr double direct_pair_seconds(double depth) { return 26e-12 + depth * 0.16e-12; }
constexpr double exact_pair_seconds(double depth) { return 0.07e-12 + depth * 2.97e-15; }
constexpr double coded_pair_seconds(double depth) { return 0.15e-12 + depth * 5.2e-15; }

// A filter loosens the bounds of a scan of codes. Allowing a fifth of the rows doubles its time,
// unless they are spread evenly.
inline double filter_slowdown(double allowed_share, bool is_even) {
  return std::min(std::pow(allowed_share, is_even ? -0.2 : -0.5), 3.0);
}

// A flat index under a filter gathers its rows if at most this share of them is allowed.
constexpr double kMostGatheredShare = 0.9;

// To gather so few rows would be a good part of their search, so their mask does it once.
constexpr int64_t kMostKeptPositions = 1 << 16;

// Searching two halves of a batch side by side hides half of its way from pageable memory, and
// decodes the lists twice. That takes 11% off embed1m, and would add 60% to deep20m.
constexpr bool halving_pays(double query_bytes, double rows, double dimension) {
  constexpr double kCopySecondsPerByte = 1 / 15e9;
  constexpr double kHalfStartSeconds = 150e-6;
  return query_bytes / 2 * kCopySecondsPerByte >
         2 * (kHalfStartSeconds + rows * dimension * kListMajorSecondsPerComponent);
}

// Blocks for each query of a table scan. Each has to load the table, so a few queries share one
// wave. More queries get several, which evens out their lengths: up to 17% at 256.
constexpr int table_blocks(int queries, int multiprocessors) {
  const int waves = std::clamp(queries / 32, 1, 4);
  return std::max(2 * multiprocessors * waves / queries, 1);
}

// Likewise for each list of a query-major scan of scalar codes.
constexpr int64_t list_parts(int64_t pairs, int multiprocessors) {
  return std::max<int64_t>(8 * multiprocessors / pairs, 1);
}

// ---- Predicates

// Of a pass over the attributes of so many copies.
constexpr double attribute_pass_seconds(double copies) { return 5e-6 + copies * 10e-12; }

// To list a copy on the host takes as long as the two passes take over some hundred.
constexpr size_t most_listed_copies(int64_t copies, size_t scratch_cap) {
  return std::min<size_t>(std::max<int64_t>(copies / 128, 4096), scratch_cap / 256);
}

// To make a mask, and to pick out its queries for a search of their own.
constexpr double kMaskStartSeconds = 120e-6;

// So few equalities are taken to pass few rows, until those have been counted.
constexpr uint32_t kMostSparseEqualities = 16;

// More rows than this are first counted by each block, lest their atomic additions wait in line.
constexpr size_t kMostRowsGatheredSingly = 32768;

// The grouped search: of a group, of a query, and of one query against one vector or code.
constexpr double kSecondsPerGroup = 50e-9;
constexpr double kSecondsPerGroupedQuery = 10e-9;
constexpr double grouped_pair_seconds(double vector_bytes) {
  return 2e-12 + vector_bytes * 2.7e-15;
}
constexpr double grouped_code_seconds(double depth) { return 0.3e-9 + depth * 2e-12; }

// Two warps at the least, and one for each 16 hits, since each scores eight at a time.
constexpr int64_t grouped_select_threads(int64_t minima, int64_t keep) {
  return std::max({int64_t{64}, 2 * keep, minima / kMinimaOfThread});
}

// ---- The direct scan

// With small pages its blocks are too short-lived to keep memory busy, so each asks for a later
// one's page. That saves 14% at 128 components; at 768 the pages in flight outgrow L2.
constexpr uint32_t kLargestPrefetchedPage = 32 << 10;
constexpr uint32_t kPrefetchAheadBytes = 3 << 20;

// One block selects from a query's minima, so a long flat scan keeps only one for each page.
constexpr bool groups_by_page(int64_t rows, int64_t keep) {
  return rows >= 65536 && rows >= 512 * keep;
}

// ---- The pruned search

// Rounding the rows costs about what a direct scan for a few dozen queries does, and the launches
// about what it takes to multiply 2^29 components directly. With few rows for each hit, most of
// them would be scored exactly anyway.
constexpr bool pruning_pays(int64_t queries, int64_t rows, int64_t depth, int64_t keep) {
  return queries >= 32 && rows >= 64 * keep && queries * rows >= (int64_t{1} << 29) / depth;
}

constexpr double kLeastAllowedShare = 1.0 / 32;

// Each piece multiplies the rows seen by this, and so lets about kPieceGrowth - 1 rows pass for
// each hit. More means fewer launches, and more rows to score exactly.
constexpr int64_t kPieceGrowth = 4;

// Every row of the first piece passes.
constexpr int first_piece_rows(uint32_t keep) {
  return static_cast<int>(std::max<int64_t>(kPieceGrowth * keep, 32));
}

// Twice what is expected, and room for rows that rounding cannot tell apart.
constexpr size_t pruned_candidates(uint32_t keep) { return 2 * kPieceGrowth * keep + 2048; }

// The most rows as halves at a time: enough to hide the launches between pieces.
constexpr size_t kPieceBytes = size_t{256} << 20;

// ---- The list-major scan

// Rows that its first pass samples for each query. This balances the decoding of each list's sample
// against the candidates that the bound lets through.
inline double sample_rows(double hits, double rows_probed, double queries_per_list, int depth) {
  return std::clamp(8 * std::sqrt(queries_per_list / depth), 1.0, 2.5) *
         std::sqrt(hits * rows_probed);
}

constexpr int kLeastSampledLists = 3;

// Minima that the first pass keeps for each hit wanted. With fewer, several of the best rows share
// a minimum, and the bound is loose.
constexpr int kMinimaPerHit = 4;

// A candidate buffer holds this many, and 12 more for each hit wanted.
constexpr int64_t kSpareCandidates = 2048;

// A warp that empties its queue of hits holds up its warpgroup, so it had better last for an item.
// Only scalar codes leave the room.
constexpr int queue_slots(bool scalar) { return scalar ? 256 : 96; }

// An item has room for this times the mean number of queries on a list, since lists differ.
constexpr double kCrowding = 2.5;

// Against 4, sift1m takes 8% longer with 8 and no less with 2.
constexpr int kItemsPerTeam = 4;
constexpr int kLeastItemIterations = 4;

// Decoding a page takes as long as multiplying it by this many queries.
constexpr int kDecodingCost = 64;

// Keeping the whole decode table in shared memory beats streaming it, as long as that leaves room
// for this many queries.
constexpr int kFewestHeldQueries = 64;

}  // namespace gpuann::cuda::tuning
