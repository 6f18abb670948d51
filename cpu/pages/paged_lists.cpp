#include "cpu/pages/paged_lists.hpp"

#include <algorithm>

#include <utility>
#include "src/backend/stored_vector.hpp"
#include "src/base/linear_algebra.hpp"

namespace gpuann::cpu {
namespace {

size_t attached_bytes_of(const Model& model) {
  return model.copies() == 2 ? sizeof(Link) : model.vector_bytes();
}

uint64_t slot_page_bytes(size_t vector_bytes) {
  return sizeof(RawBytes) + kPageRows * vector_bytes;
}

}  // namespace

PagedLists::PagedLists(const Model& model, MemoryMeter& meter)
    : charge_(meter, estimate_bytes(model, 0)),
      page_bytes_(page_bytes(model)),
      code_bytes_(model.copy_bytes()),
      vector_bytes_(model.vector_bytes()),
      spills_(model.copies() == 2),
      attached_bytes_(attached_bytes_of(model)),
      lists_(model.lists()),
      probed_(model.lists()),
      vector_type_(model.vector_type),
      measured_dimension_(
          model.ivf && traits_of(model.metric).inner_product ? model.stored_dimension() : 0) {}

void PagedLists::note_vectors(std::span<const uint8_t> vectors) {
  std::vector<float> vector(measured_dimension_);
  for (size_t at = 0; at < vectors.size() && measured_dimension_ != 0; at += vector_bytes_) {
    unpack_vector(&vectors[at], vector_type_, vector);
    longest_square_ = std::max(longest_square_, dot_product(vector, vector));
  }
}

uint64_t PagedLists::page_bytes(const Model& model) {
  return sizeof(Page) + sizeof(RowMetadata) +
         kPageRows * (model.copy_bytes() + attached_bytes_of(model)) + kCodeSlack;
}

uint64_t PagedLists::estimate_bytes(const Model& model, int64_t rows) {
  const int64_t lists = model.lists();
  const int64_t copies = rows * model.copies();
  const int64_t pages = copies / kPageRows + std::min(lists, copies);
  const int64_t slot_pages = model.copies() == 2 ? ceil_div(rows, kPageRows) : 0;
  return pages * page_bytes(model) + slot_pages * slot_page_bytes(model.vector_bytes()) +
         lists * sizeof(List) + ceil_div(lists, 8);
}

void PagedLists::reserve(Place place, RowTerms terms) {
  auto& pages = lists_[place.list].pages;
  while (pages.size() <= place.slot / kPageRows) {
    charge_.grow(page_bytes_, [&] {
      pages.push_back({std::make_unique<RowMetadata>(),
                       std::make_unique<uint8_t[]>(kPageRows * code_bytes_ + kCodeSlack),
                       raw_bytes(kPageRows * attached_bytes_)});
    });
  }
  note_length(place, terms);
}

void PagedLists::reserve_row_slot(uint32_t slot) {
  while (slot_pages_.size() <= slot / kPageRows) {
    charge_.grow(slot_page_bytes(vector_bytes_),
                 [&] { slot_pages_.push_back(raw_bytes(kPageRows * vector_bytes_)); });
  }
}

void PagedLists::note_length(Place place, RowTerms terms) {
  float& most = lists_[place.list].pages[place.slot / kPageRows].most_squared_length;
  most = std::max(most, terms.squared_length);
}

void PagedLists::write(const Place* places, uint32_t row_slot, int64_t id, const uint8_t* codes,
                       const RowTerms* terms, const uint8_t* vector) {
  if (!spills_) return write_copy(*places, id, codes, *terms, vector);
  for (uint32_t copy = 0; copy < 2; ++copy) {
    const Link to_row{row_slot, places[1 - copy].list, 1 - copy};
    write_copy(places[copy], id, codes + copy * code_bytes_, terms[copy], &to_row);
  }
  std::copy_n(vector, vector_bytes_, slot_vector(row_slot));
}

void PagedLists::write_copy(Place place, int64_t id, const uint8_t* code, RowTerms terms,
                            const void* attachment) {
  const Page& target = page(place);
  const size_t row = place.slot % kPageRows;
  target.metadata->ids[row] = id;
  target.metadata->squared_lengths[row] = terms.squared_length;
  target.metadata->codec_terms[row] = terms.codec_term;
  std::copy_n(code, code_bytes_, target.codes.get() + row * code_bytes_);
  std::copy_n(static_cast<const uint8_t*>(attachment), attached_bytes_, attached(place));
}

void PagedLists::move(std::span<const SlotMove> moves) noexcept {
  static_assert(offsetof(Link, row_slot) == 0);
  for (const SlotMove& move : moves) {
    std::copy_n(slot_vector(move.from), vector_bytes_, slot_vector(move.to));
    for (const Place copy : move.copies) std::memcpy(attached(copy), &move.to, sizeof move.to);
  }
}

// Targets lie anywhere, so each is fetched well ahead. Sources crowd at the ends of the lists.
void PagedLists::move(std::span<const Move> moves) noexcept {
  constexpr size_t kAhead = 8;
  const auto target = [&](size_t i) {
    const Move& move = moves[std::min(i, moves.size() - 1)];
    return Place{move.list, move.to};
  };
  for (size_t i = 0; i < moves.size(); ++i) {
    __builtin_prefetch(&page(target(i + 2 * kAhead)));
    const Place soon = target(i + kAhead);
    const RowMetadata& metadata = *page(soon).metadata;
    __builtin_prefetch(&metadata.ids[soon.slot % kPageRows]);
    __builtin_prefetch(&metadata.squared_lengths[soon.slot % kPageRows]);
    __builtin_prefetch(&metadata.codec_terms[soon.slot % kPageRows]);
    __builtin_prefetch(code(soon));
    __builtin_prefetch(attached(soon));

    const Place from{moves[i].list, moves[i].from};
    const size_t row = from.slot % kPageRows;
    const RowMetadata& source = *page(from).metadata;
    const RowTerms terms{source.squared_lengths[row], source.codec_terms[row]};
    note_length(target(i), terms);
    write_copy(target(i), id(from), code(from), terms, attached(from));
  }
}

void PagedLists::publish(const ListState& state) noexcept {
  if (state.list == count()) {
    while (slot_pages_.size() > ceil_div(state.rows, uint32_t{kPageRows})) {
      slot_pages_.pop_back();
      charge_.shrink(slot_page_bytes(vector_bytes_));
    }
    return;
  }
  List& list = lists_[state.list];
  rows_ += int64_t{state.rows} - list.rows;
  squared_rows_ += uint64_t{state.rows} * state.rows - uint64_t{list.rows} * list.rows;
  list.rows = state.rows;
  while (list.pages.size() > ceil_div(state.rows, uint32_t{kPageRows})) {
    list.pages.pop_back();
    charge_.shrink(page_bytes_);
  }
  probed_.set(state.list, state.probed);
}

HostMask::HostMask(const AllowedRows& rows)
    : own_{std::vector<uint32_t>(rows.counts.size()), {}, {}},
      rows_(rows),
      probed_(static_cast<int32_t>(rows.counts.size())) {
  for (uint32_t list = 0; list < rows.counts.size(); ++list) count(list);
}

HostMask::HostMask(Bits bits)
    : own_(std::move(bits)),
      rows_{own_.counts, own_.first_words, own_.words},
      probed_(static_cast<int32_t>(own_.counts.size())) {
  for (uint32_t list = 0; list < own_.counts.size(); ++list) {
    probed_.set(list, own_.counts[list] > 0);
    allowed_ += own_.counts[list];
  }
}

void HostMask::refresh(const AllowedRows& rows, std::span<const uint32_t> changed) {
  rows_ = rows;
  for (const uint32_t list : changed) count(list);
}

void HostMask::count(uint32_t list) {
  uint32_t rows = 0;
  for (uint32_t i = rows_.first_words[list]; i < rows_.first_words[list + 1]; ++i) {
    rows += std::popcount(rows_.words[i]);
  }
  allowed_ += int64_t{rows} - std::exchange(own_.counts[list], rows);
  probed_.set(list, rows_.counts[list] > 0);
}

}  // namespace gpuann::cpu
