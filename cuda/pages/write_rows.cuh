// The kernel that puts encoded rows into pages, for a codec to instantiate.
#pragma once

#include "cuda/device/warp.cuh"
#include "cuda/pages/row_io.hpp"

namespace gpuann::cuda {

// By one warp. `code` is a copy's first word in its page.
__device__ inline void put_attributes(const PageLayout& layout, const RowAttributes& attributes,
                                      int64_t row, uint32_t* code) {
  static_assert(PageLayout::words_for(kMaxAttributes) <= 32);
  if (lane_id() >= layout.attribute_words) return;
  const auto* const halves =
      reinterpret_cast<const uint32_t*>(attributes.values + row * layout.attributes());
  code[layout.nulls_at() + lane_id() * kPageRows] =
      lane_id() == 0 ? attributes.nulls[row] : halves[lane_id() - 1];
}

// A warp for each copy of each row. The whole warp calls terms.write(layout, list, code) to fill in
// the terms, where `code` is the copy's first word in its page, which the warp has just written.
template <class Terms>
__global__ void write_to_pages(const Pages pages, const Terms terms, int copy_bytes,
                               const PlacedRows rows) {
  const PageLayout& layout = pages.layout;
  const int64_t row = warp_item() / layout.copies;
  const int copy = warp_item() % layout.copies;
  if (row >= rows.count) return;
  const Place place = rows.places[warp_item()];
  const uint32_t position = pages.position(place);

  const uint8_t* const bytes = rows.codes + code_offset(layout.copies, copy_bytes, row, copy);
  uint32_t* const code = pages.codes(position / kPageRows) + position % kPageRows;
  for (int word = lane_id(); word < layout.code_words; word += 32) {
    uint32_t value = 0;
    for (int i = 4 * word; i < min(4 * word + 4, copy_bytes); ++i) {
      value |= uint32_t{bytes[i]} << i % 4 * 8;
    }
    code[word * kPageRows] = value;
  }
  if (layout.copies == 2 && lane_id() == 0)
    code[layout.tag_at()] = rows.row_slots[row] | copy * PageLayout::kSecondCopy;
  put_attributes(layout, rows.attributes, row, code);
  __syncwarp();
  if (layout.has_term[0]) terms.write(layout, place.list, code);

  // Little-endian, so a narrow id is the first half of a wide one.
  warp_copy(pages.id_address(pages.entries[position / kPageRows], position % kPageRows),
            rows.ids + row, layout.id_bytes);
  if (copy == 0 && layout.vector_bytes != 0)
    warp_copy(pages.vector(position), rows.vectors + row * layout.vector_bytes,
              layout.vector_bytes);
}

}  // namespace gpuann::cuda
