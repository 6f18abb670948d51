#include "cpu/pages/matches.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "cpu/runtime/resources.hpp"

namespace gpuann::cpu {
namespace {

constexpr uint32_t kSampledPages = 64;
constexpr size_t kSampledCopies = 64;

constexpr double kListedCopyCycles = 15;

size_t total_of(const AttributePages::Listed& listed) {
  size_t copies = 0;
  for (const auto& of_value : listed) copies += of_value.size();
  return copies;
}

}  // namespace

HostMatches::HostMatches(const PagedLists& lists, const AttributePages& attributes,
                         const PredicateTable& table, const Mask* mask, const Call& call)
    : lists_(lists), attributes_(attributes), table_(table), mask_(mask), counts_(table.count) {
  AttributePages::Listed listed;
  for (uint32_t predicate = 0; predicate < table.count; ++predicate) {
    call.checkpoint();
    const RowFilter tested = filter(predicate, call);
    double copies = 0;
    listed.clear();
    if (attributes.find_listed(table, predicate, listed)) {
      copies = count_listed(tested, predicate, listed);
      finding_cycles_ +=
          std::min(kListedCopyCycles * total_of(listed), kPageCycles * pages()) / table.count;
    } else {
      if (sample_.empty()) draw_pages();
      copies = count_sampled(tested);
      finding_cycles_ += kPageCycles * pages() / table.count;
    }
    counts_[predicate] = static_cast<uint32_t>(std::ceil(copies / lists.copies()));
  }
}

RowFilter HostMatches::filter(uint32_t predicate, const Call& call) const {
  return RowFilter(lists_, mask_, call).testing(attributes_, table_, predicate);
}

double HostMatches::pages() const {
  return 1.0 * lists_.rows() / kPageRows + lists_.probed().count() / 2.0;
}

bool HostMatches::passes_listed(const RowFilter& tested, uint32_t predicate, Place place) const {
  if (place.slot >= lists_.size(place.list)) return false;
  return (mask_ == nullptr && table_.clauses_of(predicate).size() == 1) || tested.allows(place);
}

double HostMatches::count_listed(const RowFilter& tested, uint32_t predicate,
                                 const AttributePages::Listed& listed) const {
  const size_t copies = total_of(listed);
  const size_t step = copies / kSampledCopies + 1;
  size_t next = 0;
  double tried = 0;
  double passed = 0;
  for (const auto& of_value : listed) {
    for (; next < of_value.size(); next += step, ++tried) {
      passed += passes_listed(tested, predicate, of_value[next].place()) ? 1 : 0;
    }
    next -= of_value.size();
  }
  return copies == 0 ? 0 : passed / tried * static_cast<double>(copies);
}

// Lists are taken evenly, and pages evenly from each of those.
void HostMatches::draw_pages() {
  const uint32_t lists = std::min(lists_.count(), kSampledPages);
  for (uint32_t i = 0; i < lists; ++i) {
    const auto list = static_cast<uint32_t>(uint64_t{i} * lists_.count() / lists);
    const uint32_t pages = ceil_div(lists_.size(list), uint32_t{kPageRows});
    const uint32_t taken = std::min(pages, kSampledPages / lists);
    for (uint32_t j = 0; j < taken; ++j) {
      const auto page =
          static_cast<uint32_t>((uint64_t{j} * pages + scramble(list) % pages) / taken);
      const SampledPage drawn{{list, page * kPageRows}, 1.0 * pages / taken};
      sample_.push_back(drawn);
      sampled_rows_ +=
          drawn.weight * std::min<uint32_t>(kPageRows, lists_.size(list) - drawn.first.slot);
    }
  }
}

double HostMatches::count_sampled(const RowFilter& tested) const {
  double passed = 0;
  for (const auto& [first, weight] : sample_)
    passed += weight * std::popcount(tested.allowed_from(first));
  return (sample_.empty() ? 1 : passed / sampled_rows_) * static_cast<double>(lists_.rows());
}

// Calls visit(first, bits) with the copies that pass, or only the first copies. Bit i is for the
// slot i after `first`, in its page.
template <class Visit>
void HostMatches::for_each_passing(uint32_t predicate, bool first_copies, const Call& call,
                                   const Visit& visit) const {
  const RowFilter tested = filter(predicate, call);
  AttributePages::Listed listed;
  if (attributes_.find_listed(table_, predicate, listed) &&
      kListedCopyCycles * total_of(listed) <= kPageCycles * pages()) {
    for (const auto& of_value : listed) {
      for (const ListedCopy copy : of_value) {
        call.checkpoint();
        if (first_copies && copy.is_first == 0) continue;
        if (passes_listed(tested, predicate, copy.place())) visit(copy.place(), 1);
      }
    }
    return;
  }
  for (uint32_t list = 0; list < lists_.count(); ++list) {
    for (uint32_t slot = 0; slot < lists_.size(list); slot += kPageRows) {
      call.checkpoint();
      const Place first{list, slot};
      visit(first, tested.allowed_from(first) &
                       (first_copies ? attributes_.first_copies(first) : ~uint64_t{0}));
    }
  }
}

std::vector<Place> HostMatches::rows(uint32_t predicate, const Call& call) const {
  std::vector<Place> places;
  places.reserve(counts_[predicate]);
  for_each_passing(predicate, true, call, [&](Place first, uint64_t bits) {
    for (; bits != 0; bits &= bits - 1)
      places.push_back({first.list, first.slot + std::countr_zero(bits)});
  });
  return places;
}

std::unique_ptr<Mask> HostMatches::make_mask(uint32_t predicate, Call& call) const {
  HostMask::Bits bits{
      std::vector<uint32_t>(lists_.count()), std::vector<uint32_t>(lists_.count() + 1), {}};
  for (uint32_t list = 0; list < lists_.count(); ++list) {
    bits.first_words[list + 1] =
        bits.first_words[list] + ceil_div(lists_.size(list), uint32_t{kPageRows});
  }
  bits.words.resize(bits.first_words.back());
  for_each_passing(predicate, false, call, [&](Place first, uint64_t passed) {
    bits.words[bits.first_words[first.list] + first.slot / kPageRows] |=
        passed << (first.slot % kPageRows);
    bits.counts[first.list] += std::popcount(passed);
  });
  return std::make_unique<HostMask>(std::move(bits));
}

double HostMatches::mask_seconds() const {
  constexpr double kListCycles = 20;
  constexpr double kWordCycles = 2;
  return (finding_cycles_ + kListCycles * lists_.count() + kWordCycles * pages()) /
         kCyclesPerSecond;
}

}  // namespace gpuann::cpu
