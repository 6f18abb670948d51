#include "cpu/common/lists.hpp"

#include <algorithm>

namespace gpuann::cpu {

Lists::Lists(const Model& model)
    : code_bytes_(model.code_bytes()),
      vector_bytes_(model.vector_bytes()),
      lists_(model.lists()),
      probed_(ceil_div(model.lists(), 32)) {}

void Lists::reach(Place place) {
  auto& pages = lists_[place.list].pages;
  while (pages.size() <= place.slot / kPageRows) {
    auto page = std::make_unique<Page>();
    page->codes.resize(kPageRows * code_bytes_ + kCodeSlack);
    page->vectors = raw_bytes(kPageRows * vector_bytes_);
    pages.push_back(std::move(page));
    ++pages_;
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

void Lists::publish(const ListState& state) noexcept {
  List& list = lists_[state.list];
  rows_ += int64_t{state.rows} - list.rows;
  list.rows = state.rows;
  while (list.pages.size() > ceil_div(state.rows, uint32_t{kPageRows})) {
    list.pages.pop_back();
    --pages_;
  }
  if (state.probed != probed(state.list)) {
    probed_[state.list / 32] ^= 1U << (state.list % 32);
    probed_count_ += state.probed ? 1 : -1;
  }
}

uint64_t Lists::bytes() const {
  const uint64_t page_bytes =
      sizeof(void*) + sizeof(Page) + kPageRows * (code_bytes_ + vector_bytes_) + kCodeSlack;
  return pages_ * page_bytes + lists_.size() * sizeof(List) + probed_bits().size_bytes();
}

}  // namespace gpuann::cpu
