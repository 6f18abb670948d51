// How rows lie on the GPU, as kernels see them.
//
// A list is a run of entries in the directory, each naming a page of kPageRows rows; only the last
// is part-filled, and what lies past the list's end is junk. Pages come from extents, so a list
// grows without moving any row. A row's position, entry * kPageRows + row, holds until the next
// write.
//
// A page has three parts, which may be in different kinds of memory:
//   codes    32-bit words [word][row] of the rows' codes, then up to two terms, float [term][row]:
//            numbers that the codec works out for each row as it is written
//   ids      [row]
//   vectors  [row][Model::vector_bytes()]
//
// If the model spills, a row of a page is one of two copies. It then has a tag after its terms, and
// no vector: those lie in the pages of one further list, each at the row slot that both tags name.
//
// Attributes come last among the codes' words: one with the null bits, and two for each value.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "src/backend/backend.hpp"
#include "src/base/integers.hpp"

namespace gpuann::cuda {

struct alignas(8) ListHead {
  uint32_t first;  // entry
  uint32_t rows;
};

struct alignas(8) PageEntry {
  static constexpr int kExtentBits = 10;
  static constexpr int kIndexBits = 32 - kExtentBits;

  uint32_t extent : kExtentBits;
  uint32_t index : kIndexBits;  // of the page in the extent
  uint32_t list;
};

struct Extent {
  uint32_t* codes;
  std::byte* ids;
  std::byte* vectors;
};

struct PageLayout {
  int code_words = 0;              // of one row
  std::array<bool, 2> has_term{};  // the second only with the first
  int id_bytes = 0;
  int vector_bytes = 0;
  int vector_dimension = 0;
  VectorType vector_type = VectorType::none;
  int copies = 1;
  int attribute_words = 0;  // of one row

  static constexpr uint32_t kSecondCopy = 1U << 31;  // in a tag, beside the row slot

  // In words from the start of a page's codes.
  constexpr int term_at(int term) const { return code_words * kPageRows + term * kPageRows; }
  constexpr int tag_at() const { return term_at(int{has_term[0]} + int{has_term[1]}); }
  constexpr int nulls_at() const { return tag_at() + (copies - 1) * kPageRows; }
  constexpr int value_at(int attribute) const {
    return nulls_at() + (1 + 2 * attribute) * kPageRows;
  }
  constexpr int page_words() const { return nulls_at() + attribute_words * kPageRows; }

  static constexpr int words_for(int attributes) {
    return attributes != 0 ? 1 + 2 * attributes : 0;
  }
  constexpr int attributes() const { return attribute_words / 2; }

  // `code` is a row's first word in its page.
  constexpr int64_t value(const uint32_t* code, int attribute) const {
    const uint32_t* const low = code + value_at(attribute);
    return static_cast<int64_t>(uint64_t{low[kPageRows]} << 32 | *low);
  }

  constexpr int paged_vector_bytes() const { return copies == 1 ? vector_bytes : 0; }
  constexpr PageLayout of_row_slots() const { return {.vector_bytes = vector_bytes}; }
};

struct Pages {
  const ListHead* heads;
  const PageEntry* entries;
  const Extent* extents;
  PageLayout layout;

  // [entry]: a bit for each row that a search may find; null for all.
  const uint64_t* allowed = nullptr;

  // The list of the row slots, if there are two copies.
  const PageEntry* slot_entries = nullptr;
  const Extent* slot_extents = nullptr;

  __device__ uint64_t allowed_rows(uint32_t entry) const {
    return allowed != nullptr ? allowed[entry] : ~uint64_t{0};
  }

  // Of a page from whose start its list has `rows` more, at least one.
  __device__ uint64_t findable_rows(uint32_t entry, uint32_t rows) const {
    return allowed_rows(entry) & ~uint64_t{0} >> (rows < kPageRows ? kPageRows - rows : 0);
  }

  // Of any entry. One that is in no list's run holds junk, and the list that it names shows that.
  __device__ uint64_t findable_rows(uint32_t entry) const {
    const ListHead head = heads[entries[entry].list];
    const uint32_t page = entry - head.first;  // or it wraps round
    if (page >= ceil_div(head.rows, uint32_t{kPageRows})) return 0;
    return findable_rows(entry, head.rows - page * kPageRows);
  }

  __device__ uint32_t position(Place place) const {
    return heads[place.list].first * kPageRows + place.slot;
  }

  __device__ uint32_t* codes(PageEntry page) const {
    return extents[page.extent].codes + size_t{page.index} * layout.page_words();
  }
  __device__ std::byte* id_address(PageEntry page, uint32_t row) const {
    return extents[page.extent].ids + (size_t{page.index} * kPageRows + row) * layout.id_bytes;
  }
  __device__ std::byte* vector(const Extent* among, PageEntry page, uint32_t row) const {
    return among[page.extent].vectors +
           (size_t{page.index} * kPageRows + row) * layout.vector_bytes;
  }

  __device__ uint32_t* codes(uint32_t entry) const { return codes(entries[entry]); }

  __device__ uint32_t row_slot(uint32_t position) const {
    return codes(position / kPageRows)[layout.tag_at() + position % kPageRows] &
           ~PageLayout::kSecondCopy;
  }
  __device__ std::byte* vector_in_slot(uint32_t slot) const {
    return vector(slot_extents, slot_entries[slot / kPageRows], slot % kPageRows);
  }
  __device__ std::byte* vector(uint32_t position) const {
    if (layout.copies == 2) return vector_in_slot(row_slot(position));
    return vector(extents, entries[position / kPageRows], position % kPageRows);
  }

  __device__ int64_t id(uint32_t position) const {
    const std::byte* address = id_address(entries[position / kPageRows], position % kPageRows);
    if (layout.id_bytes == 4) return *reinterpret_cast<const uint32_t*>(address);
    return *reinterpret_cast<const int64_t*>(address);
  }
};

}  // namespace gpuann::cuda
