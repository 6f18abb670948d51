// Every number that affects speed and not answers. Times are of an H100.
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

constexpr int64_t kQueriesAtATime = 32768;

// A search that can be cancelled takes fewer, so that a piece lasts about 20 ms. Keeping or
// re-ranking a hit costs as much as scanning some hundred rows.
constexpr double kProductsBetweenCheckpoints = 2e12;
constexpr double kRowsPerHit = 300;

// The most scratch for scores that are written out: of lists, of a scan, and of a scan that only
// repeats the few queries that a faster one gave up on.
constexpr size_t kCoarseScoreBytes = size_t{512} << 20;
constexpr size_t kScanScoreBytes = size_t{512} << 20;
constexpr size_t kRetryScoreBytes = size_t{64} << 20;

// ---- Choosing lists

// The matrix product costs about 15 us more to start than scoring directly.
constexpr bool coarse_by_product(int64_t vectors, int64_t lists, int64_t dimension) {
  return vectors >= 8 && static_cast<double>(vectors * lists * (dimension + 64)) > 6e7;
}

// Vectors whose scores are written at a time.
constexpr int coarse_batch(size_t scratch_cap, size_t bytes_each, int64_t most) {
  const size_t budget = std::min(scratch_cap / 4, kCoarseScoreBytes);
  return static_cast<int>(std::clamp(static_cast<int64_t>(budget / bytes_each), int64_t{1}, most));
}

// Each thread's least score bounds the rest, which needs about two threads for each list kept.
constexpr int64_t probe_threads(int64_t lists, int64_t keep) {
  return std::max(2 * keep, lists / 256);
}

// ---- Choosing a scan

// Fitted at batches of 32 to 1,024, where the two cross.
constexpr double kTableSecondsPerLookUp = 0.45e-12;
constexpr int kLookUpsAtOnce = 32;  // a row costs whole runs of so many
constexpr double kListMajorStartSeconds = 45e-6;
constexpr double kListMajorSecondsPerComponent = 0.29e-12;  // of each row that is decoded
constexpr double kStagingSecondsPerComponent = 1e-12;  // of each pair, if the table is streamed

// Blocks for each query of a table scan. Each has to load the table, so a few queries share one
// wave. More queries get several, which evens out their lengths: up to 17% at 256.
constexpr int table_blocks(int queries, int multiprocessors) {
  const int waves = std::clamp(queries / 32, 1, 4);
  return std::max(2 * multiprocessors * waves / queries, 1);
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

// ---- The list-major scan

// Rows that its first pass samples for each query. This balances the decoding of each list's sample
// against the candidates that the bound lets through.
inline double sample_rows(double hits, double rows_probed, double queries_per_list, int depth) {
  return std::clamp(8 * std::sqrt(queries_per_list / depth), 1.0, 2.5) *
         std::sqrt(hits * rows_probed);
}

constexpr int kLeastSampledLists = 3;

// Minima that the first pass keeps for each hit wanted. With fewer, good rows hide each other.
constexpr int kMinimaPerHit = 4;

// A candidate buffer holds this many, and 12 more for each hit wanted.
constexpr int64_t kSpareCandidates = 2048;

// An item has room for this times the mean number of queries on a list, since lists differ.
constexpr double kCrowding = 2.5;

constexpr int kItemsPerTeam = 4;

}  // namespace gpuann::cuda::tuning
