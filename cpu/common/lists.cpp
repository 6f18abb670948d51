#include "cpu/common/lists.hpp"

#include <algorithm>

namespace gpuann::cpu {

Lists::Lists(const Model& model, MemoryMeter& meter)
    : charge_(meter, estimate_bytes(model, 0)),
      page_bytes_(page_bytes(model)),
      code_bytes_(model.code_bytes()),
      vector_bytes_(model.vector_bytes()),
      lists_(model.lists()),
      probed_(model.lists()) {}

uint64_t Lists::page_bytes(const Model& model) {
  return sizeof(void*) + sizeof(Page) + kPageRows * (model.code_bytes() + model.vector_bytes()) +
         kCodeSlack;
}

uint64_t Lists::estimate_bytes(const Model& model, int64_t rows) {
  const int64_t lists = model.lists();
  const int64_t pages = rows / kPageRows + std::min(lists, rows);
  return pages * page_bytes(model) + lists * sizeof(List) + ceil_div(lists, 8);
}

void Lists::reach(Place place) {
  auto& pages = lists_[place.list].pages;
  while (pages.size() <= place.slot / kPageRows) {
    charge_.grow(page_bytes_, [&] {
      auto page = std::make_unique<Page>();
      page->codes.resize(kPageRows * code_bytes_ + kCodeSlack);
      page->vectors = raw_bytes(kPageRows * vector_bytes_);
      pages.push_back(std::move(page));
    });
  }
}

void Lists::write(Place place, int64_t id, const uint8_t* code, CodeTerms terms,
                  const uint8_t* vector) {
  Page& page = *lists_[place.list].pages[place.slot / kPageRows];
  const size_t row = place.slot % kPageRows;
  page.ids[row] = id;
  page.squared_lengths[row] = terms.squared_length;
  page.table_terms[row] = terms.table_term;
  std::copy_n(code, code_bytes_, page.codes.data() + row * code_bytes_);
  std::copy_n(vector, vector_bytes_, page.vectors.get() + row * vector_bytes_);
}

// Targets lie anywhere, so each is fetched well ahead. Sources crowd at the ends of the lists.
void Lists::move(std::span<const Move> moves) noexcept {
  constexpr size_t kAhead = 8;
  const auto target = [&](size_t i) {
    const Move& move = moves[std::min(i, moves.size() - 1)];
    return Place{move.list, move.to};
  };
  for (size_t i = 0; i < moves.size(); ++i) {
    const Place far = target(i + 2 * kAhead);
    __builtin_prefetch(&page(far).ids[far.slot % kPageRows]);
    __builtin_prefetch(&page(far).squared_lengths[far.slot % kPageRows]);
    __builtin_prefetch(&page(far).table_terms[far.slot % kPageRows]);
    __builtin_prefetch(&page(far).codes);
    __builtin_prefetch(code(target(i + kAhead)));
    __builtin_prefetch(vector(target(i + kAhead)));

    const Place from{moves[i].list, moves[i].from};
    const size_t row = from.slot % kPageRows;
    const CodeTerms terms{page(from).squared_lengths[row], page(from).table_terms[row]};
    write(target(i), id(from), code(from), terms, vector(from));
  }
}

void Lists::publish(const ListState& state) noexcept {
  List& list = lists_[state.list];
  rows_ += int64_t{state.rows} - list.rows;
  list.rows = state.rows;
  while (list.pages.size() > ceil_div(state.rows, uint32_t{kPageRows})) {
    list.pages.pop_back();
    charge_.shrink(page_bytes_);
  }
  probed_.set(state.list, state.probed);
}

}  // namespace gpuann::cpu
