// The rows that pass each of some predicates. One that has few values of attribute 0 starts from
// the copies that are listed for those; any other tests every page. The counts come from samples.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cpu/pages/paged_lists.hpp"

namespace gpuann::cpu {

// Thread-safe.
class HostMatches final : public Matches {
 public:
  HostMatches(const PagedLists& lists, const AttributePages& attributes,
              const PredicateTable& table, const Mask* mask, const Call& call);

  std::span<const uint32_t> counts() const override { return counts_; }
  std::unique_ptr<Mask> make_mask(uint32_t predicate, Call& call) const override;
  double mask_seconds() const override;

  // The first copies of the rows that pass.
  std::vector<Place> rows(uint32_t predicate, const Call& call) const;

  double finding_cycles() const { return finding_cycles_; }  // of that, for the mean predicate

  // Those of testing one page in a scan.
  static constexpr double kPageCycles = 250;

 private:
  struct SampledPage {
    Place first;
    double weight;  // the pages that it stands for
  };

  RowFilter filter(uint32_t predicate, const Call& call) const;
  bool passes_listed(const RowFilter& tested, uint32_t predicate, Place place) const;
  double count_listed(const RowFilter& tested, uint32_t predicate,
                      const AttributePages::Listed& listed) const;
  void draw_pages();
  double count_sampled(const RowFilter& tested) const;
  double pages() const;

  template <class Visit>
  void for_each_passing(uint32_t predicate, bool first_copies, const Call& call,
                        const Visit& visit) const;

  const PagedLists& lists_;
  const AttributePages& attributes_;
  const PredicateTable& table_;
  const Mask* mask_;
  std::vector<SampledPage> sample_;
  double sampled_rows_ = 0;  // as weighed
  std::vector<uint32_t> counts_;
  double finding_cycles_ = 0;
};

}  // namespace gpuann::cpu
