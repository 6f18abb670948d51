// Fuzzes the making of predicates. An input is the number of predicates, whether they have offsets,
// and the number of conditions, in a byte each; a byte for each offset; the conditions; and the
// members of their sets. Unless they are refused, each must find exactly the rows that pass it.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

#include "tests/support/attributes.hpp"

namespace gpuann::test {
namespace {

constexpr int64_t kRows = 100;

struct Target {
  Target() { add_tuples(index, normal(kRows, 1, 1), sequence(kRows), tuples); }

  Context context{"cpu", {0, 1, 0, 0, 0}};
  Random random{1};
  Tuples tuples = random_tuples(kRows, GPUANN_MAX_ATTRIBUTES, random);
  Index index{context, 1, flat_options()};

  static gpuann_index_options flat_options() {
    gpuann_index_options options{};
    options.kind = GPUANN_KIND_FLAT;
    options.attributes = GPUANN_MAX_ATTRIBUTES;
    return options;
  }
};

// As many as are wanted, or as are left.
template <class Element>
std::vector<Element> take(std::span<const uint8_t>& input, size_t wanted) {
  std::vector<Element> taken(std::min(wanted, input.size() / sizeof(Element)));
  if (!taken.empty()) std::memcpy(taken.data(), input.data(), taken.size() * sizeof(Element));
  input = input.subspan(taken.size() * sizeof(Element));
  return taken;
}

// Of arguments that the library has accepted.
std::vector<Predicate> plainly(int64_t count, const std::vector<gpuann_condition>& conditions,
                               const Ids& offsets, const Ids& members) {
  std::vector<Predicate> predicates(count);
  auto member = members.begin();
  int64_t owner = 0;
  for (int64_t i = 0; i < std::ssize(conditions); ++i) {
    while (i >=
           (offsets.empty() ? (owner + 1) * std::ssize(conditions) / count : offsets[owner + 1]))
      ++owner;
    const auto [attribute, comparison, value] = conditions[i];
    const int64_t size =
        comparison == GPUANN_COMPARE_IN || comparison == GPUANN_COMPARE_NOT_IN ? value : 0;
    predicates[owner].push_back({attribute, comparison, value, {member, member + size}});
    member += size;
  }
  return predicates;
}

void run(std::span<const uint8_t> input) {
  static const Target target;
  const Bytes counts = take<uint8_t>(input, 3);
  if (counts.size() < 3) return;
  const int64_t count = counts[0] % 8;
  const std::vector<int8_t> small_offsets = take<int8_t>(input, counts[1] % 2 * (count + 1));
  Ids offsets(small_offsets.begin(), small_offsets.end());
  if (!offsets.empty()) offsets.resize(count + 1);
  const auto conditions = take<gpuann_condition>(input, counts[2]);
  const Ids members = take<int64_t>(input, SIZE_MAX);

  gpuann_predicates* made = nullptr;
  const gpuann_status status =
      gpuann_predicates_create(target.context.get(), count, conditions.data(),
                               std::ssize(conditions), offsets.empty() ? nullptr : offsets.data(),
                               members.data(), std::ssize(members), &made, nullptr, nullptr);
  const std::unique_ptr<gpuann_predicates, decltype(&gpuann_predicates_destroy)> owner(
      made, gpuann_predicates_destroy);
  if (status == GPUANN_INVALID_ARGUMENT) return;
  if (status != GPUANN_OK) throw std::logic_error(gpuann_status_name(status));

  gpuann_search_options options{};
  options.predicates = made;
  const Hits hits = target.index.search(filled(count, 1, 0), kRows, options);
  const Verdict verdict =
      keeps_to(hits, plainly(count, conditions, offsets, members), sequence(kRows), target.tuples);
  if (!verdict) throw std::logic_error(verdict.reason);
}

}  // namespace
}  // namespace gpuann::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuann::test::run({data, size});
  return 0;
}
