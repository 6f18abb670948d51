#include "cpu/search/evidence.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace gpuann::cpu {
namespace {

CodeSample sample_code(const PagedLists& lists, Place place) {
  const auto bytes = static_cast<int>(lists.code_bytes());
  CodeSample sample{};
  for (int i = 0; i < CodeSample::kWords; ++i) {
    const int start = 4 * CodeSample::word_at(i, ceil_div(bytes, 4));
    std::memcpy(&sample.words[i], lists.code(place) + start, std::min(4, bytes - start));
  }
  return sample;
}

// Of the first of the probes that met the row.
int32_t rank_of_probe(const PagedLists& lists, std::span<const uint32_t> probes, Place place) {
  const uint32_t other = lists.copies() == 2 ? lists.link(place).other_list : place.list;
  const auto met = [&](uint32_t list) { return list == place.list || list == other; };
  return static_cast<int32_t>(std::ranges::find_if(probes, met) - probes.begin());
}

void weigh_witnesses(const PagedLists& lists, std::span<const uint32_t> probes,
                     std::span<const Hit> candidates, int64_t wanted, Evidence& evidence) {
  struct Witness {
    uint32_t list = UINT32_MAX;
    CodeSample code{};
  };
  std::array<Witness, CodeSample::kRemembered> remembered;
  int32_t witnesses = 0;
  float lateness = 0;
  for (size_t i = 0; i < candidates.size() && witnesses < wanted; ++i) {
    const Place place = candidates[i].place;
    const CodeSample code = sample_code(lists, place);
    const int limit = code.copy_limit(sample_code(lists, {place.list, 0}));
    const auto is_original = [&](const Witness& other) {
      return other.list == place.list && code.bytes_unlike(other.code) <= limit;
    };
    if (std::ranges::any_of(remembered, is_original)) continue;
    remembered[witnesses++ % remembered.size()] = {place.list, code};
    lateness +=
        lateness_of(rank_of_probe(lists, probes, place), static_cast<int32_t>(probes.size()));
  }
  evidence.lateness = lateness / static_cast<float>(witnesses);
  evidence.witnesses = witnesses;
}

double last_score(std::span<const Hit> candidates, int64_t k) {
  std::vector<double> scores(candidates.size());
  std::ranges::transform(candidates, scores.begin(), &Hit::score);
  std::ranges::nth_element(scores, scores.begin() + k - 1);
  return scores[k - 1];
}

float late_hits(std::span<const Hit> candidates, double last, int64_t k) {
  LateCandidates late;
  for (const Hit& hit : candidates.subspan(first_late_candidate(std::ssize(candidates), k)))
    late.add(hit.score - last);
  return late.share_of_hits(k);
}

}  // namespace

Evidence gather_evidence(const PagedLists& lists, const BlindSpots& blind_spots,
                         const Search& search, std::span<const float> query,
                         std::span<const uint32_t> probes, std::span<const Hit> candidates) {
  Evidence evidence{.witnesses = 0};
  for (const uint32_t list : probes) evidence.rows += lists.size(list);
  const int64_t k = search.results.k;
  const bool is_full = std::ssize(candidates) >= search.depth();
  if (is_full) weigh_witnesses(lists, probes, candidates, witnesses_wanted(k), evidence);
  if (search.rerank == 0) return evidence;

  BlindSpots::Query measured = blind_spots.measure(query);
  if (is_full) {
    const double last = last_score(candidates.first(search.rerank), k);
    evidence.late_hits = late_hits(candidates.first(search.rerank), last, k);
    measured.last_score = static_cast<float>(last);
  }
  evidence.hidden =
      blind_spots.rule.hides(measured, search.aim.finds_probes ? lists.longest_square() : 0);
  return evidence;
}

}  // namespace gpuann::cpu
