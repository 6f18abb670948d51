// Moving rows between pages and the form of EncodedRows, and within an index. Pointers are for
// kernels, and each function only queues its work.
#pragma once

#include <array>
#include <cstdint>

#include "cuda/pages/pages.hpp"
#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// Makes stored vectors of VectorType::f16.
void pack_half_vectors(const Workspace& workspace, const Model& model, const float* floats,
                       int64_t count, uint8_t* vectors);

struct PlacedRows {
  int64_t count;
  const Place* places;
  const int64_t* ids;
  const uint8_t* codes;
  const uint8_t* vectors;  // aligned to 4 bytes
};

// For rows with no code. Others go through GpuCodec::write_rows().
void write_rows(const Workspace& workspace, const Pages& pages, const PlacedRows& rows);

// A null output is left out.
void read_rows(const Workspace& workspace, const Model& model, const Pages& pages,
               const Place* places, int64_t count, uint8_t* codes, uint8_t* vectors);

// CUDA loads a kernel at its first launch, which takes memory. Moves must not fail for lack of it.
void load_move_kernels();

// `moves` is for kernels.
void move_rows(const Workspace& workspace, const Pages& pages, const Move* moves, int64_t count);

// Small enough to be a kernel's argument, so that moving pages needs no memory and cannot fail.
struct PageMoves {
  static constexpr int kMost = 192;

  int count = 0;
  std::array<PageEntry, kMost> from;
  std::array<PageEntry, kMost> to;
};

void move_pages(const Workspace& workspace, const Pages& pages, const PageMoves& moves);

}  // namespace gpuann::cuda
