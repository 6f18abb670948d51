// A search as an engine sees it: good queries as floats, and a place to put each one's hits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "cpu/common/scope.hpp"
#include "src/backend/backend.hpp"
#include "src/base/pieces.hpp"
#include "src/base/thread_pool.hpp"

namespace gpuann::cpu {

class Engine;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A row, or a list with its number as the id. The lower score is the better one: it is a squared
// distance, half of one for cosine, or a product negated.
struct Hit {
  double score = 0;
  int64_t id = 0;
  Place place{};

  friend bool operator<(const Hit& a, const Hit& b) {
    return a.score < b.score || (a.score == b.score && a.id < b.id);
  }
};

// Leaves the best k, in order.
inline void keep_best(std::vector<Hit>& hits, int64_t k) {
  const auto end = hits.begin() + std::min(k, std::ssize(hits));
  std::nth_element(hits.begin(), end, hits.end());
  std::sort(hits.begin(), end);
  hits.erase(end, hits.end());
}

// A hit's score is the distance that is reported, but for the sign.
inline double score_factor(Metric metric) { return std::abs(traits_of(metric).distance_factor); }

// The score of a row, from its squared distance or negated product. Rows are ranked after this
// rounding, so that those which the caller sees as tied are in the order of their ids.
inline float row_score(Metric metric, double exact) {
  if (std::isnan(exact)) return kInfinity;
  return static_cast<float>(exact * score_factor(metric));
}

// A matrix that belongs to someone else.
struct Points {
  const float* values = nullptr;  // [count][dimension]
  int32_t dimension = 0;
  int64_t count = 0;

  const float* operator[](int64_t i) const { return values + i * dimension; }
  Points slice(Piece piece) const { return {(*this)[piece.start], dimension, piece.count}; }
};

// Some of a search's queries. Bad ones are answered at once, and left out.
class Questions {
 public:
  Questions(const Model& model, const Search& search, const Scope& scope, Piece queries,
            const Engine& engine, ThreadPool& threads);

  const Search& search() const { return search_; }
  const Scope& scope() const { return scope_; }
  int64_t count() const { return std::ssize(numbers_); }
  Points stored() const { return {stored_.data(), model_.stored_dimension(), count()}; }
  Points coded() const;

  // Fills every slot of query i. `hits` is in order, and holds k at most.
  void answer(int64_t i, std::span<const Hit> hits) const { write(numbers_[i], hits); }

  // Then, if the search has exact_distances, replaces them with the scores of these hits.
  void answer_exact(int64_t i, std::span<const Hit> hits) const;

 private:
  void drop_bad(int64_t first, std::span<const RowFault> faults);
  void write(int64_t query, std::span<const Hit> hits) const;
  void write_distances(std::span<const Hit> hits, float* distances) const;

  const Model& model_;
  const Search& search_;
  const Scope& scope_;
  int32_t coded_dimension_;       // 0 if the stored form is the one that is encoded
  std::vector<int64_t> numbers_;  // in the search
  std::vector<float> stored_;
  std::vector<float> coded_;
};

}  // namespace gpuann::cpu
