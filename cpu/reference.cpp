// The oracle for every other path: one thread, plain loops, and sums in double.
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "cpu/device.hpp"
#include "cpu/engine/query_batch.hpp"
#include "cpu/ivf/coarse_quantizer.hpp"
#include "cpu/search/evidence.hpp"
#include "src/backend/stored_vector.hpp"

namespace gpuann::cpu {
namespace {

template <class Number>
double squared_distance(const float* a, const Number* b, int32_t dimension) {
  double sum = 0;
  for (int32_t i = 0; i < dimension; ++i) {
    const double difference = double{a[i]} - b[i];
    sum += difference * difference;
  }
  return sum;
}

// Lower is better.
template <class Number>
double compare(const float* a, const Number* b, int32_t dimension, bool inner_product) {
  if (!inner_product) return squared_distance(a, b, dimension);
  double sum = 0;
  for (int32_t i = 0; i < dimension; ++i) sum += double{a[i]} * b[i];
  return -sum;
}

// Adds a hit, and drops the worst now and then, so that memory follows k and not the rows.
void offer(std::vector<Hit>& hits, const Hit& hit, int64_t k) {
  hits.push_back(hit);
  if (std::ssize(hits) > 2 * k + 4096) keep_best(hits, k);
}

// Leaves the best k rows, in order, each by its better copy.
void keep_best_rows(std::vector<Hit>& hits, int64_t k) {
  std::ranges::sort(hits, {},
                    [](const Hit& hit) { return std::tuple(hit.id, hit.score, hit.place.list); });
  const auto same_row = [](const Hit& a, const Hit& b) { return a.id == b.id; };
  hits.erase(std::unique(hits.begin(), hits.end(), same_row), hits.end());
  keep_best(hits, k);
}

class ReferenceAssigner final : public Assigner {
 public:
  explicit ReferenceAssigner(const Codebook& codebook) : codebook_(codebook) {}

  void assign(Points points, uint32_t* nearest, const Call& call) const override {
    for (int64_t i = 0; i < points.count; ++i) {
      call.checkpoint();
      for (int32_t m = 0; m < codebook_.shape.subquantizers; ++m) {
        *nearest++ = nearest_centre(points[i] + codebook_.shape.start(m), m);
      }
    }
  }

 private:
  uint32_t nearest_centre(const float* part, int32_t m) const {
    const int32_t length = codebook_.length(m);
    uint32_t nearest = 0;
    double least = kInfinity;
    for (int32_t centre = 0; centre < codebook_.count; ++centre) {
      const double distance = squared_distance(part, codebook_.at(m, centre), length);
      if (distance < least) {
        least = distance;
        nearest = centre;
      }
    }
    return nearest;
  }

  Codebook codebook_;
};

class ReferenceSpillAssigner final : public Assigner {
 public:
  explicit ReferenceSpillAssigner(const Ivf& ivf)
      : centroids_{ivf.centroids.data(), ivf.dimension, ivf.lists} {}

  void assign(Points points, uint32_t* lists, const Call& call) const override {
    for (int64_t i = 0; i < points.count; ++i) {
      call.checkpoint();
      std::vector<Hit> nearest;
      for (int64_t list = 0; list < centroids_.count; ++list) {
        nearest.push_back({squared_distance(points[i], centroids_[list], points.dimension), list});
      }
      keep_best(nearest, Ivf::kSpillCandidates);
      const Hit first = nearest.front();
      for (Hit& other : std::span(nearest).subspan(1)) {
        double product = 0;
        for (int32_t j = 0; j < points.dimension; ++j) {
          const double x = points[i][j];
          product += (x - centroids_[first.id][j]) * (x - centroids_[other.id][j]);
        }
        other.score = spill_loss(first.score, other.score, product);
      }
      *lists++ = first.id;
      *lists++ = std::min_element(nearest.begin() + 1, nearest.end())->id;
    }
  }

 private:
  Points centroids_;
};

class ReferenceSearcher final : public Searcher {
 public:
  ReferenceSearcher(const Model& model, const PagedLists& lists)
      : model_(model), lists_(lists), blind_spots_(model) {
    if (model.ivf) optimistic_ = model.ivf->optimistic_centroids();
  }

  uint64_t scratch_per_query(const Search& /*search*/, const RowFilter& /*filter*/) const override {
    return 1;  // it takes one query at a time
  }

  double cycles(const Search& search, const RowFilter& filter) const override {
    const double probed = std::min<double>(lists_.rows(), search.probes * lists_.typical_rows());
    const double rows = search.probes == 0 ? filter.allowed_rows() : 2 * probed + search.rerank;
    return rows * search.queries.count * model_.dimension;
  }

  void search(const QueryBatch& batch) const override {
    for (int64_t i = 0; i < batch.count(); ++i) {
      if (model_.ivf && batch.search().probes != 0) {
        answer_from_codes(*model_.ivf, batch, i);
      } else {
        batch.answer(i, scan_vectors(batch.filter(), batch.stored()[i], batch.search().results.k));
      }
    }
  }

  uint64_t bytes() const override { return optimistic_.size() * sizeof(float); }

 private:
  void answer_from_codes(const Ivf& ivf, const QueryBatch& batch, int64_t i) const {
    const Search& search = batch.search();
    const std::vector<uint32_t> probes =
        choose_lists(ivf, batch.filter(), batch.coded()[i], search.probes);
    std::vector<Hit> hits =
        scan_codes(ivf, batch.filter(), batch.coded()[i], probes, search.depth() * lists_.copies());
    keep_best_rows(hits, search.depth());
    const int64_t reranked = Search::reranked(std::ssize(hits), search.depth(), search.rerank);
    batch.count_scan(probes, lists_, reranked != 0 ? reranked : std::ssize(hits));
    if (reranked != 0) rescore(batch.stored()[i], std::span(hits).first(reranked));
    if (Evidence* evidence = batch.evidence(i))
      *evidence = gather_evidence(lists_, blind_spots_, search,
                                  {batch.coded()[i], batch.coded()[i + 1]}, probes, hits);
    if (reranked != 0) hits.resize(reranked);
    keep_best(hits, search.results.k);
    batch.answer(i, hits);
    if (search.exact_distances != nullptr) {
      rescore(batch.stored()[i], hits);
      batch.answer_exact(i, hits);
    }
  }

  std::vector<Hit> scan_vectors(const RowFilter& filter, const float* query, int64_t k) const {
    std::vector<float> vector(model_.stored_dimension());
    std::vector<Hit> hits;
    for (uint32_t list = 0; list < lists_.count(); ++list) {
      for (Place place{list, 0}; place.slot < lists_.size(list); ++place.slot) {
        filter.checkpoint();
        if (!filter.allows(place) || !lists_.is_first_copy(place)) continue;
        unpack_vector(lists_.vector(place), model_.vector_type, vector);
        offer(hits, hit_at(place, query, vector), k);
      }
    }
    keep_best(hits, k);
    return hits;
  }

  std::vector<Hit> scan_codes(const Ivf& ivf, const RowFilter& filter, const float* query,
                              std::span<const uint32_t> probes, int64_t k) const {
    const std::vector<float> zero(ivf.dimension);
    std::vector<Hit> hits;
    for (const uint32_t list : probes) {
      const std::span centroid = rows_of(std::span(ivf.centroids), {list, 1}, ivf.dimension);
      const Codec::Scorer score =
          model_.codec->scorer({query, zero.size()}, ivf.by_residual ? centroid : zero,
                               traits_of(model_.metric).inner_product);
      for (Place place{list, 0}; place.slot < lists_.size(list); ++place.slot) {
        filter.checkpoint();
        if (!filter.allows(place)) continue;
        offer(hits, {row_score(model_.metric, score(lists_.code(place))), lists_.id(place), place},
              k);
      }
    }
    keep_best(hits, k);
    return hits;
  }

  std::vector<uint32_t> choose_lists(const Ivf& ivf, const RowFilter& filter, const float* query,
                                     int32_t probes) const {
    const int32_t dimension = ivf.probing_dimension();
    std::vector<float> extended;
    append_with_length({query, query + ivf.dimension}, extended);
    std::vector<Hit> lists;
    for (int64_t list = 0; list < ivf.lists; ++list) {
      filter.checkpoint();
      if (!filter.probed().has(list)) continue;
      const float* centroid =
          &(optimistic_.empty() ? ivf.centroids : optimistic_)[list * dimension];
      offer(lists, {compare(extended.data(), centroid, dimension, ivf.probes_by_product), list},
            probes);
    }
    keep_best(lists, probes);
    std::vector<uint32_t> chosen(lists.size());
    std::ranges::transform(lists, chosen.begin(), &Hit::id);
    return chosen;
  }

  // Scores the hits again, from their stored vectors.
  void rescore(const float* query, std::span<Hit> hits) const {
    std::vector<float> vector(model_.stored_dimension());
    for (Hit& hit : hits) {
      unpack_vector(lists_.vector(hit.place), model_.vector_type, vector);
      hit = hit_at(hit.place, query, vector);
    }
  }

  template <class Number>
  Hit hit_at(Place place, const float* query, const std::vector<Number>& row) const {
    const double exact = compare(query, row.data(), static_cast<int32_t>(row.size()),
                                 traits_of(model_.metric).inner_product);
    return {row_score(model_.metric, exact), lists_.id(place), place};
  }

  const Model& model_;
  const PagedLists& lists_;
  BlindSpots blind_spots_;
  std::vector<float> optimistic_;
};

class ReferenceEngine final : public Engine {
 public:
  ThreadPool& threads() override { return one_thread_; }

  std::unique_ptr<Assigner> assigner(const Codebook& codebook,
                                     const Resources& /*resources*/) const override {
    return std::make_unique<ReferenceAssigner>(codebook);
  }

  std::unique_ptr<Assigner> spill_assigner(const Ivf& ivf, const PagedLists& /*lists*/,
                                           const Resources& /*resources*/) const override {
    return std::make_unique<ReferenceSpillAssigner>(ivf);
  }

  std::unique_ptr<Searcher> searcher(const Model& model, const PagedLists& lists,
                                     const Resources& /*resources*/) const override {
    return std::make_unique<ReferenceSearcher>(model, lists);
  }

  void multiply(const Transform& transform, Points points, float* out) const override {
    for (int64_t point = 0; point < points.count; ++point) {
      for (int64_t i = 0; i < transform.outputs; ++i) {
        const float* row = &transform.matrix[i * transform.inputs];
        const double bias = transform.bias.empty() ? 0 : transform.bias[i];
        *out++ = static_cast<float>(bias - compare(points[point], row, transform.inputs, true));
      }
    }
  }

  // Keeps the best columns so far in a heap, with the worst of them on top.
  void select(std::span<const float> row, bool largest,
              std::span<int64_t> positions) const override {
    const auto better = [&](int64_t a, int64_t b) {
      if (std::isnan(row[a]) != std::isnan(row[b])) return std::isnan(row[b]);
      if (std::isnan(row[a]) || row[a] == row[b]) return a < b;
      return largest ? row[a] > row[b] : row[a] < row[b];
    };
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::make_heap(positions, better);
    for (int64_t column = std::ssize(positions); column < std::ssize(row); ++column) {
      if (!better(column, positions.front())) continue;
      std::ranges::pop_heap(positions, better);
      positions.back() = column;
      std::ranges::push_heap(positions, better);
    }
    std::ranges::sort_heap(positions, better);
  }

 private:
  ThreadPool one_thread_{1};
};

}  // namespace

}  // namespace gpuann::cpu

namespace gpuann {

std::unique_ptr<Device> open_reference_device(const DeviceLimits& limits) {
  return cpu::open_device(std::make_unique<cpu::ReferenceEngine>(), limits);
}

}  // namespace gpuann
