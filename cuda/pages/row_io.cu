#include "cuda/pages/row_io.hpp"

#include <cuda_fp16.h>

#include "cuda/pages/write_rows.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

// Every kernel here has a warp for each row.

__global__ void pack_halves_of_rows(const float* floats, int64_t count, int dimension,
                                    size_t vector_bytes, uint8_t* vectors) {
  const int64_t row = warp_item();
  if (row >= count) return;
  const float* from = floats + row * dimension;
  uint32_t largest = 0;
  for (int i = lane_id(); i < dimension; i += 32)
    largest = max(largest, __float_as_uint(fabsf(from[i])));
  const float scale = __uint_as_float(half_scale(warp_max(largest)));
  float* const head = reinterpret_cast<float*>(vectors + row * vector_bytes);
  if (lane_id() == 0) *head = scale;
  for (int i = lane_id(); i < round_up(dimension, 2); i += 32) {
    reinterpret_cast<__half*>(head + 1)[i] = __float2half(i < dimension ? from[i] / scale : 0);
  }
}

__global__ void pack_bytes_of_rows(const float* floats, int64_t count, int dimension,
                                   size_t vector_bytes, uint8_t* vectors) {
  const int64_t row = warp_item();
  if (row >= count) return;
  const float* from = floats + row * dimension;
  float largest = 0;
  for (int i = lane_id(); i < dimension; i += 32) largest = fmaxf(largest, fabsf(from[i]));
  const float scale = warp_max(largest) / INT8_MAX;
  float* const head = reinterpret_cast<float*>(vectors + row * vector_bytes);
  if (lane_id() == 0) *head = scale;
  for (int i = lane_id(); i < round_up(dimension, 4); i += 32) {
    reinterpret_cast<int8_t*>(head + 1)[i] = i < dimension ? byte_level(from[i], scale) : 0;
  }
}

__device__ void write_list_before(uint8_t* second_code, uint32_t list) {
  if (lane_id() < 4) second_code[lane_id() - 4] = list >> 8 * lane_id();
}

__global__ void join_rows(int copy_bytes, int64_t count, const EncodedCopy first,
                          const EncodedCopy second, uint32_t* lists, uint8_t* codes) {
  const int64_t row = warp_item();
  if (row >= count) return;
  for (const int copy : {0, 1}) {
    const EncodedCopy from = copy == 0 ? first : second;
    uint8_t* const to = codes + code_offset(2, copy_bytes, row, copy);
    for (int i = lane_id(); i < copy_bytes; i += 32) to[i] = from.codes[row * copy_bytes + i];
    if (lane_id() == 0) lists[2 * row + copy] = from.lists[row];
    if (copy == 1) write_list_before(to, from.lists[row]);
  }
}

struct NoTerms {
  __device__ void write(const PageLayout& /*layout*/, uint32_t /*list*/, uint32_t* /*code*/) const {
  }
};

__global__ void read_from_pages(const Pages pages, int copy_bytes, const Place* places,
                                int64_t count, uint8_t* codes, uint8_t* vectors) {
  const int64_t row = warp_item();
  if (row >= count) return;
  const int copies = pages.layout.copies;
  for (int copy = 0; copy < copies && codes != nullptr; ++copy) {
    const Place place = places[row * copies + copy];
    const uint32_t position = pages.position(place);
    const uint32_t* code = pages.codes(position / kPageRows) + position % kPageRows;
    uint8_t* const to = codes + code_offset(copies, copy_bytes, row, copy);
    for (int i = lane_id(); i < copy_bytes; i += 32) to[i] = code[i / 4 * kPageRows] >> i % 4 * 8;
    if (copy == 1) write_list_before(to, place.list);
  }
  const uint32_t position = pages.position(places[row * copies]);
  const int vector_bytes = pages.layout.vector_bytes;
  if (vectors != nullptr)
    warp_copy(vectors + row * vector_bytes, pages.vector(position), vector_bytes);
}

__global__ void set_attributes(const Pages pages, const Place* places, int64_t count,
                               const RowAttributes attributes) {
  const int64_t row = warp_item() / pages.layout.copies;
  if (row >= count) return;
  const uint32_t position = pages.position(places[warp_item()]);
  AttributeWords(pages.layout, attributes, row)
      .put(pages.layout, pages.codes(position / kPageRows) + position % kPageRows);
}

__global__ void get_attributes(const Pages pages, const Place* places, int64_t count,
                               int64_t* values, uint8_t* nulls) {
  const int64_t row = warp_item();
  const PageLayout& layout = pages.layout;
  if (row >= count || lane_id() >= layout.attributes()) return;
  const uint32_t position = pages.position(places[row]);
  const uint32_t* const code = pages.codes(position / kPageRows) + position % kPageRows;
  values[row * layout.attributes() + lane_id()] = layout.value(code, lane_id());
  if (lane_id() == 0 && nulls != nullptr) nulls[row] = code[layout.nulls_at()];
}

// By one warp. Terms, tag and attributes follow a row's code words as if they were more of those.
__device__ void copy_row(const Pages& pages, PageEntry from, int from_row, PageEntry to,
                         int to_row) {
  const PageLayout& layout = pages.layout;
  for (int word = lane_id() * kPageRows; word < layout.page_words(); word += 32 * kPageRows) {
    pages.codes(to)[word + to_row] = pages.codes(from)[word + from_row];
  }
  warp_copy(pages.id_address(to, to_row), pages.id_address(from, from_row), layout.id_bytes);
  warp_copy(pages.vector(pages.extents, to, to_row), pages.vector(pages.extents, from, from_row),
            layout.paged_vector_bytes());
}

__global__ void copy_row_slots(const Pages pages, const SlotMove* moves, int64_t count) {
  if (warp_item() >= count) return;
  const SlotMove& move = moves[warp_item()];
  const PageLayout& layout = pages.layout;
  if (layout.vector_bytes != 0)
    warp_copy(pages.vector_in_slot(move.to), pages.vector_in_slot(move.from), layout.vector_bytes);
  if (const int copy = lane_id(); copy < 2) {
    const uint32_t position = pages.position(move.copies[copy]);
    pages.codes(position / kPageRows)[layout.tag_at() + position % kPageRows] =
        move.to | copy * PageLayout::kSecondCopy;
  }
}

__global__ void copy_rows(const Pages pages, const Move* moves, int64_t count) {
  if (warp_item() >= count) return;
  const Move move = moves[warp_item()];
  const PageEntry* list = pages.entries + pages.heads[move.list].first;
  copy_row(pages, list[move.from / kPageRows], move.from % kPageRows, list[move.to / kPageRows],
           move.to % kPageRows);
}

__global__ void copy_pages(const Pages pages, const __grid_constant__ PageMoves moves) {
  const int page = warp_item() / kPageRows;
  const int row = warp_item() % kPageRows;
  if (page < moves.count) copy_row(pages, moves.from[page], row, moves.to[page], row);
}

}  // namespace

void pack_vectors(const Workspace& workspace, const Model& model, const float* floats,
                  int64_t count, uint8_t* vectors) {
  launch(model.vector_type == VectorType::f16 ? pack_halves_of_rows : pack_bytes_of_rows,
         warp_each(count), workspace, floats, count, model.stored_dimension(), model.vector_bytes(),
         vectors);
}

void join_copies(const Workspace& workspace, int copy_bytes, int64_t count, EncodedCopy first,
                 EncodedCopy second, uint32_t* lists, uint8_t* codes) {
  launch(join_rows, warp_each(count), workspace, copy_bytes, count, first, second, lists, codes);
}

void write_rows(const Workspace& workspace, const Pages& pages, const PlacedRows& rows) {
  launch(write_to_pages<NoTerms>, warp_each(rows.count), workspace, pages, NoTerms{}, 0, rows);
}

void read_rows(const Workspace& workspace, const Model& model, const Pages& pages,
               const Place* places, int64_t count, uint8_t* codes, uint8_t* vectors) {
  launch(read_from_pages, warp_each(count), workspace, pages, model.copy_bytes(), places, count,
         codes, vectors);
}

void write_attributes(const Workspace& workspace, const Pages& pages, const Place* places,
                      int64_t count, const RowAttributes& attributes) {
  launch(set_attributes, warp_each(count * pages.layout.copies), workspace, pages, places, count,
         attributes);
}

void read_attributes(const Workspace& workspace, const Pages& pages, const Place* places,
                     int64_t count, int64_t* values, uint8_t* nulls) {
  launch(get_attributes, warp_each(count), workspace, pages, places, count, values, nulls);
}

void load_attribute_writer() { kernel_attributes(reinterpret_cast<const void*>(set_attributes)); }

void load_move_kernels() {
  kernel_attributes(reinterpret_cast<const void*>(copy_row_slots));
  kernel_attributes(reinterpret_cast<const void*>(copy_rows));
  kernel_attributes(reinterpret_cast<const void*>(copy_pages));
}

void move_rows(const Workspace& workspace, const Pages& pages, const SlotMove* moves,
               int64_t count) {
  launch(copy_row_slots, warp_each(count), workspace, pages, moves, count);
}

void move_rows(const Workspace& workspace, const Pages& pages, const Move* moves, int64_t count) {
  launch(copy_rows, warp_each(count), workspace, pages, moves, count);
}

void move_pages(const Workspace& workspace, const Pages& pages, const PageMoves& moves) {
  launch(copy_pages, warp_each(moves.count * kPageRows), workspace, pages, moves);
}

}  // namespace gpuann::cuda
