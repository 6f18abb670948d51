// The storage of rows: the inverted lists of one index in host memory, and the filter that a search
// sees them through. Each list is a run of pages of kPageRows rows, so adding never moves a row. A
// code is only bytes here. A row that lies in two lists has its vector apart from both, in pages of
// row slots, and each copy has a Link in its stead.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "src/backend/attribute_pages.hpp"
#include "src/backend/backend.hpp"
#include "src/base/memory_meter.hpp"

namespace gpuann::cpu {

// What the fast engine precomputes for each code; see CodeSource::compute_terms().
struct RowTerms {
  float squared_length = 0;  // of the decoded residual
  float codec_term = 0;      // the codec's own: a part of the score that no query changes
};

// A code may be read in whole words, up to this many bytes past its end.
constexpr size_t kCodeSlack = 64;

// Memory that is not cleared, so that the part not yet written costs nothing.
using RawBytes = std::unique_ptr<uint8_t[]>;

inline RawBytes raw_bytes(size_t size) { return RawBytes(size == 0 ? nullptr : new uint8_t[size]); }

struct RowMetadata {
  std::array<int64_t, kPageRows> ids{};
  std::array<float, kPageRows> squared_lengths{};
  std::array<float, kPageRows> codec_terms{};
};

struct Link {
  uint32_t row_slot;
  uint32_t other_list : 31;  // of the row's other copy
  uint32_t is_first : 1;
};

// A list's Page structs are contiguous, so a scan can read their pointers early, to prefetch.
struct Page {
  std::unique_ptr<RowMetadata> metadata;
  RawBytes codes;                 // [row][Model::copy_bytes()], then kCodeSlack; all can be read
  RawBytes vectors;               // [row][Model::vector_bytes()], or a Link for each
  float most_squared_length = 0;  // of any code that it has held
};

// Some of the lists, at one bit each.
class ListSet {
 public:
  explicit ListSet(int32_t lists) : words_(ceil_div(lists, 32)) {}

  int32_t count() const { return count_; }
  bool has(uint32_t list) const { return ((words_[list / 32] >> (list % 32)) & 1U) != 0; }
  std::span<const uint32_t> words() const { return words_; }

  void set(uint32_t list, bool member) {
    if (member == has(list)) return;
    words_[list / 32] ^= 1U << (list % 32);
    count_ += member ? 1 : -1;
  }

 private:
  std::vector<uint32_t> words_;
  int32_t count_ = 0;
};

class PagedLists {
 public:
  PagedLists(const Model& model, MemoryMeter& meter);

  int32_t copies() const { return spills_ ? 2 : 1; }  // of each row
  size_t code_bytes() const { return code_bytes_; }   // of one copy
  size_t vector_bytes() const { return vector_bytes_; }

  // As published. Each copy counts as a row.
  uint32_t size(uint32_t list) const { return lists_[list].rows; }
  int64_t rows() const { return rows_; }
  uint32_t count() const { return lists_.size(); }

  // The length of the list that a typical row is in. Queries fall where rows do.
  double typical_rows() const {
    return static_cast<double>(squared_rows_) / std::max<double>(rows_, 1);
  }
  const ListSet& probed() const { return probed_; }

  // Of any vector that it has held; kept only under inner product, for BlindSpots.
  float longest_square() const { return longest_square_; }
  void note_vectors(std::span<const uint8_t> vectors);

  const Page& page(Place place) const { return lists_[place.list].pages[place.slot / kPageRows]; }
  int64_t id(Place place) const { return page(place).metadata->ids[place.slot % kPageRows]; }

  const uint8_t* code(Place place) const {
    return page(place).codes.get() + place.slot % kPageRows * code_bytes_;
  }

  const uint8_t* vector(Place place) const {
    return spills_ ? slot_vector(link(place).row_slot) : attached(place);
  }

  // Whether the vector at `place` lies right after that at `before`.
  bool vector_follows(Place before, Place place) const {
    if (spills_) before = {0, link(before).row_slot}, place = {0, link(place).row_slot};
    return place.list == before.list && place.slot == before.slot + 1 &&
           place.slot % kPageRows != 0;
  }

  // Only if rows have two copies.
  Link link(Place place) const {
    Link found;
    std::memcpy(&found, attached(place), sizeof found);
    return found;
  }
  bool is_first_copy(Place place) const { return !spills_ || link(place).is_first != 0; }

  // Grows the list to hold a code with these terms at the place.
  void reserve(Place place, RowTerms terms);

  void reserve_row_slot(uint32_t slot);

  // The places and the slot must have been reserved; each copy has its place, code and terms.
  // Threads may write different rows side by side.
  void write(const Place* places, uint32_t row_slot, int64_t id, const uint8_t* codes,
             const RowTerms* terms, const uint8_t* vector);

  void move(std::span<const SlotMove> moves) noexcept;
  void move(std::span<const Move> moves) noexcept;
  void publish(const ListState& state) noexcept;

  uint64_t bytes() const { return charge_.bytes(); }
  static uint64_t estimate_bytes(const Model& model, int64_t rows);

 private:
  struct List {
    std::vector<Page> pages;
    uint32_t rows = 0;
  };

  static uint64_t page_bytes(const Model& model);
  void note_length(Place place, RowTerms terms);
  void write_copy(Place place, int64_t id, const uint8_t* code, RowTerms terms,
                  const void* attachment);

  // What a page has beside the code: the vector, or the Link.
  uint8_t* attached(Place place) const {
    return page(place).vectors.get() + place.slot % kPageRows * attached_bytes_;
  }

  uint8_t* slot_vector(uint32_t slot) const {
    return slot_pages_[slot / kPageRows].get() + slot % kPageRows * vector_bytes_;
  }

  Charge charge_;
  uint64_t page_bytes_;
  size_t code_bytes_;
  size_t vector_bytes_;
  bool spills_;
  size_t attached_bytes_;
  std::vector<List> lists_;
  std::vector<RawBytes> slot_pages_;  // [row slot][Model::vector_bytes()]
  ListSet probed_;
  VectorType vector_type_;
  int32_t measured_dimension_;  // 0 if lengths are not kept
  float longest_square_ = 0;
  int64_t rows_ = 0;
  uint64_t squared_rows_ = 0;  // summed over the lists
};

// A filter's bit for each row, and the lists that have an allowed row.
class HostMask final : public Mask {
 public:
  // The memory of some AllowedRows, whose counts are of this store alone.
  struct Bits {
    std::vector<uint32_t> counts;
    std::vector<uint32_t> first_words;
    std::vector<uint64_t> words;
  };

  explicit HostMask(const AllowedRows& rows);
  explicit HostMask(Bits bits);

  void refresh(const AllowedRows& rows, std::span<const uint32_t> changed);

  const ListSet& probed() const { return probed_; }
  int64_t allowed() const { return allowed_; }
  uint64_t page_bits(Place place) const {
    return rows_.words[rows_.first_words[place.list] + place.slot / kPageRows];
  }

 private:
  void count(uint32_t list);

  Bits own_;  // only the counts, if the rest is another's
  AllowedRows rows_;
  ListSet probed_;
  int64_t allowed_ = 0;
};

// The lists and rows that one search may find. It also carries the search's cancellation.
class RowFilter {
 public:
  RowFilter(const PagedLists& lists, const Mask* mask, const Call& call)
      : lists_(lists), mask_(static_cast<const HostMask*>(mask)), call_(call) {}

  // The same, for only the rows that pass a predicate.
  RowFilter testing(const AttributePages& attributes, const PredicateTable& table,
                    uint32_t predicate) const {
    RowFilter narrower = *this;
    narrower.attributes_ = &attributes;
    narrower.table_ = &table;
    narrower.predicate_ = predicate;
    return narrower;
  }

  // The same, once the first copies of all the rows that it allows have been found.
  RowFilter knowing(const std::vector<Place>& rows) const {
    RowFilter informed = *this;
    informed.known_rows_ = &rows;
    return informed;
  }
  const std::vector<Place>* known_rows() const { return known_rows_; }  // may be null

  const ListSet& probed() const { return mask_ != nullptr ? mask_->probed() : lists_.probed(); }

  // Distinct ones. Unless they are known, it takes no notice of a predicate.
  int64_t allowed_rows() const {
    if (known_rows_ != nullptr) return std::ssize(*known_rows_);
    return (mask_ != nullptr ? mask_->allowed() : lists_.rows()) / lists_.copies();
  }

  // One bit for each row from `first`, which is published, to the end of its page.
  uint64_t allowed_from(Place first) const {
    const uint64_t rows = unmasked_from(first);
    if (table_ == nullptr) return rows;
    const uint32_t skipped = first.slot % kPageRows;
    return attributes_->passing(first, rows << skipped, *table_, predicate_) >> skipped;
  }

  bool allows(Place place) const {
    return (unmasked_from(place) & 1U) != 0 &&
           (table_ == nullptr || attributes_->passes(place, *table_, predicate_));
  }

  const Call& call() const { return call_; }
  void checkpoint() const { call_.checkpoint(); }

 private:
  uint64_t unmasked_from(Place first) const {
    const uint32_t left = lists_.size(first.list) - first.slot;
    const uint64_t present = left < kPageRows ? (uint64_t{1} << left) - 1 : ~uint64_t{0};
    if (mask_ == nullptr) return present;
    return present & (mask_->page_bits(first) >> (first.slot % kPageRows));
  }

  const PagedLists& lists_;
  const HostMask* mask_;
  const Call& call_;
  const AttributePages* attributes_ = nullptr;
  const PredicateTable* table_ = nullptr;
  uint32_t predicate_ = 0;
  const std::vector<Place>* known_rows_ = nullptr;
};

}  // namespace gpuann::cpu
