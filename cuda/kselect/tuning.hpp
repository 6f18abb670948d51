// The sizes that decide the speed of k-selection. None of them changes an answer.
#pragma once

#include <cstdint>

namespace gpuann::cuda::kselect {

// A block reads a tile of this many elements for each thread at a time, and has room in shared
// memory for as many candidates. With 64 registers a thread, a multiprocessor runs 1,024 threads
// and so has 64 KiB of loads in flight: three times what an H100 needs to hide their latency,
// which leaves room for some blocks to be sorting.
constexpr int kTileEach = 16;
constexpr int kResidentThreads = 1024;

// Tiles that a block asks for as it starts. Two take 4% off long rows, and one 2%.
constexpr uint32_t kPrefetchedTiles = 2;

// A thread sorts this many entries, so a block selects at most this many for each thread.
constexpr int kSortEach = 8;

// Loops over the sample or the candidates go in rounds of this many for each thread.
constexpr int kRoundEach = 4;

// The first bound comes from a sample of this many times k, rounded up to whole rounds. A sampled
// element costs about ten times the instructions of one that the bound rules out.
constexpr int kSamplePerKept = 2;
static_assert(kSamplePerKept * kSortEach <= kTileEach && kTileEach % kRoundEach == 0);

constexpr int kWarpThreads = 32;
constexpr int kUsualThreads = 256;
constexpr int kMostThreads = 512;  // their candidates take 64 KiB
constexpr int kMostOnChip = kSortEach * kMostThreads;

// Short rows get smaller blocks, so that a block reads at least this many tiles.
constexpr int kLeastTiles = 4;

// The margin on a bound guessed from the start of a row, in standard deviations and in entries.
// About one row in 10,000 of independent values is then read a second time.
constexpr float kGuessDeviations = 4;
constexpr float kGuessSpare = 3;

// Few long rows are split into enough parts to fill the GPU this many times, but a part has at
// least this many columns, and this many for each one that it keeps.
constexpr int kWaves = 2;
constexpr int64_t kLeastPartColumns = 32768;
constexpr int64_t kLeastColumnsPerKept = 16;

}  // namespace gpuann::cuda::kselect
