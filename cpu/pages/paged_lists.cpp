#include "cpu/pages/paged_lists.hpp"

#include <algorithm>

namespace gpuann::cpu {

PagedLists::PagedLists(const Model& model, MemoryMeter& meter)
    : charge_(meter, estimate_bytes(model, 0)),
      page_bytes_(page_bytes(model)),
      code_bytes_(model.code_bytes()),
      vector_bytes_(model.vector_bytes()),
      lists_(model.lists()),
      probed_(model.lists()) {}

uint64_t PagedLists::page_bytes(const Model& model) {
  return sizeof(Page) + sizeof(RowMetadata) +
         kPageRows * (model.code_bytes() + model.vector_bytes()) + kCodeSlack;
}

uint64_t PagedLists::estimate_bytes(const Model& model, int64_t rows) {
  const int64_t lists = model.lists();
  const int64_t pages = rows / kPageRows + std::min(lists, rows);
  return pages * page_bytes(model) + lists * sizeof(List) + ceil_div(lists, 8);
}

void PagedLists::reserve(Place place, RowTerms terms) {
  auto& pages = lists_[place.list].pages;
  while (pages.size() <= place.slot / kPageRows) {
    charge_.grow(page_bytes_, [&] {
      pages.push_back({std::make_unique<RowMetadata>(),
                       std::make_unique<uint8_t[]>(kPageRows * code_bytes_ + kCodeSlack),
                       raw_bytes(kPageRows * vector_bytes_)});
    });
  }
  note_length(place, terms);
}

void PagedLists::note_length(Place place, RowTerms terms) {
  float& most = lists_[place.list].pages[place.slot / kPageRows].most_squared_length;
  most = std::max(most, terms.squared_length);
}

void PagedLists::write(Place place, int64_t id, const uint8_t* code, RowTerms terms,
                       const uint8_t* vector) {
  const Page& target = page(place);
  const size_t row = place.slot % kPageRows;
  target.metadata->ids[row] = id;
  target.metadata->squared_lengths[row] = terms.squared_length;
  target.metadata->codec_terms[row] = terms.codec_term;
  std::copy_n(code, code_bytes_, target.codes.get() + row * code_bytes_);
  std::copy_n(vector, vector_bytes_, target.vectors.get() + row * vector_bytes_);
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
    __builtin_prefetch(vector(soon));

    const Place from{moves[i].list, moves[i].from};
    const size_t row = from.slot % kPageRows;
    const RowMetadata& source = *page(from).metadata;
    const RowTerms terms{source.squared_lengths[row], source.codec_terms[row]};
    note_length(target(i), terms);
    write(target(i), id(from), code(from), terms, vector(from));
  }
}

void PagedLists::publish(const ListState& state) noexcept {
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

}  // namespace gpuann::cpu
