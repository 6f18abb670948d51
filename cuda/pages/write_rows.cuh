// The kernel that puts encoded rows into pages, for a codec to instantiate.
#pragma once

#include "cuda/device/warp.cuh"
#include "cuda/pages/row_io.hpp"

namespace gpuann::cuda {

// Lane l has word l of a row's attributes, if there is one.
struct AttributeWords {
  static_assert(PageLayout::words_for(kMaxAttributes) <= 32);

  __device__ AttributeWords(const PageLayout& layout, const RowAttributes& attributes,
                            int64_t row) {
    if (lane_id() >= layout.attribute_words) return;
    const auto* const halves =
        reinterpret_cast<const uint32_t*>(attributes.values + row * layout.attributes());
    mine = lane_id() == 0 ? attributes.nulls[row] : halves[lane_id() - 1];
  }

  // `code` is a copy's first word in its page.
  __device__ void put(const PageLayout& layout, uint32_t* code) const {
    if (lane_id() < layout.attribute_words) code[layout.nulls_at() + lane_id() * kPageRows] = mine;
  }

  uint32_t mine = 0;
};

// A warp for each copy of each row. The whole warp calls terms.write(layout, list, code) to fill in
// the terms, where `code` is the copy's first word in its page, which the warp has just written.
template <class Terms>
__global__ void write_to_pages(const Pages pages, const Terms terms, int copy_bytes,
                               const PlacedRows rows) {
  const PageLayout& layout = pages.layout;
  const int copy_bits = layout.copies - 1;
  const int64_t row = warp_item() >> copy_bits;
  const int copy = warp_item() & copy_bits;
  if (row >= rows.count) return;

  // These may lie in pinned memory, so they are asked for together.
  const Place place = rows.places[warp_item()];
  const int64_t id = rows.ids[row];
  const uint32_t row_slot = layout.copies == 2 ? rows.row_slots[row] : 0;
  const AttributeWords attributes(layout, rows.attributes, row);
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
    code[layout.tag_at()] = row_slot | copy * PageLayout::kSecondCopy;
  attributes.put(layout, code);
  __syncwarp();
  if (layout.has_term[0]) terms.write(layout, place.list, code);

  // Little-endian, so a narrow id is the first half of a wide one.
  auto* const id_words = reinterpret_cast<uint32_t*>(
      pages.id_address(pages.entries[position / kPageRows], position % kPageRows));
  if (4 * lane_id() < layout.id_bytes)
    id_words[lane_id()] = static_cast<uint32_t>(id >> 32 * lane_id());
  if (copy == 0 && layout.vector_bytes != 0)
    warp_copy(pages.vector(position), rows.vectors + row * layout.vector_bytes,
              layout.vector_bytes);
}

}  // namespace gpuann::cuda
