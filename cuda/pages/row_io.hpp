// Moving rows between pages and the form of EncodedRows, and within an index. Pointers are for
// kernels, and each function only queues its work.
#pragma once

#include <array>
#include <cstdint>

#include "cuda/pages/pages.hpp"
#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// Makes stored vectors of VectorType::f16 or i8.
void pack_vectors(const Workspace& workspace, const Model& model, const float* floats,
                  int64_t count, uint8_t* vectors);

// Of a copy's code among EncodedRows::codes. The list of a second copy lies just before it.
constexpr int64_t code_offset(int copies, int copy_bytes, int64_t row, int copy) {
  return (row * copies + copy) * copy_bytes + (copies - 1) * (row + copy) * 4;
}

// Makes EncodedRows::codes, and the lists of a Batch, from two copies that were encoded apart.
struct EncodedCopy {
  const uint32_t* lists;
  const uint8_t* codes;
};
void join_copies(const Workspace& workspace, int copy_bytes, int64_t count, EncodedCopy first,
                 EncodedCopy second, uint32_t* lists, uint8_t* codes);

// As Attributes.
struct RowAttributes {
  const int64_t* values = nullptr;
  const uint8_t* nulls = nullptr;
};

struct PlacedRows {
  int64_t count;
  const Place* places;  // [row][copy]
  const int64_t* ids;
  const uint32_t* row_slots;
  const uint8_t* codes;
  const uint8_t* vectors;  // aligned to 4 bytes
  RowAttributes attributes;
};

// For rows with no code. Others go through GpuCodec::write_rows().
void write_rows(const Workspace& workspace, const Pages& pages, const PlacedRows& rows);

// A null output is left out.
void read_rows(const Workspace& workspace, const Model& model, const Pages& pages,
               const Place* places, int64_t count, uint8_t* codes, uint8_t* vectors);

// These take a place for each copy, and one for each row.
void write_attributes(const Workspace& workspace, const Pages& pages, const Place* places,
                      int64_t count, const RowAttributes& attributes);
void read_attributes(const Workspace& workspace, const Pages& pages, const Place* places,
                     int64_t count, int64_t* values, uint8_t* nulls);

// CUDA loads a kernel at its first launch, which takes memory. Moves must not fail for lack of it.
void load_move_kernels();
void load_attribute_writer();

// `moves` is for kernels.
void move_rows(const Workspace& workspace, const Pages& pages, const SlotMove* moves,
               int64_t count);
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
