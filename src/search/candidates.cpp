#include "src/search/candidates.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "src/backend/spilled_code.hpp"
#include "src/base/half.hpp"
#include "src/base/linear_algebra.hpp"
#include "src/codec/scalar/scalar_quantizer.hpp"
#include "src/dispatch/batch.hpp"
#include "src/dispatch/results.hpp"
#include "src/lists/reading.hpp"

namespace gpuann {
namespace {

// Of the terms of a score, what their sums in float may lose.
constexpr double kFloatError = 0x1p-18;

float element_of(const Rows& row, int32_t i) {
  const auto load = [&]<class Element>(Element element) {
    std::memcpy(&element, static_cast<const Element*>(row.data) + i, sizeof element);
    return element;
  };
  switch (row.type) {
    case ElementType::f16:
      return f16_to_float(load(uint16_t{}));
    case ElementType::bf16:
      return bf16_to_float(load(uint16_t{}));
    case ElementType::u8:
      return load(uint8_t{});
    case ElementType::i8:
      return load(int8_t{});
    case ElementType::f32:
      break;
  }
  return load(float{});
}

// The bounds of one query's hits.
class ErrorBounds {
 public:
  // The query is good, and in host memory.
  ErrorBounds(const InvertedLists& invlists, const Rows& query)
      : model_(*invlists.model()), traits_(traits_of(model_.metric)), query_(model_.dimension) {
    double square = 0;
    for (int32_t i = 0; i < model_.dimension; ++i) {
      query_[i] = element_of(query, i);
      square += double{query_[i]} * query_[i];
    }
    length_ = std::sqrt(square);
    if (traits_.normalises) {
      for (float& component : query_) component = static_cast<float>(component / length_);
    }
    const BlindSpots& blind_spots = invlists.blind_spots();
    is_hidden_ = blind_spots.rule.hides(blind_spots.measure(query_), 0);
  }

  // Either copy of a row may have given its distance.
  float of(uint32_t list, const uint8_t* code, float distance) {
    const double score = distance / traits_.distance_factor;
    double bound = of_copy(list, code, score);
    if (model_.copies() == 2) {
      const SpilledCode copies = SpilledCode::split(code, model_.copy_bytes());
      bound = std::max(bound, of_copy(copies.second_list, copies.second, score));
    }
    return std::isnan(bound) ? INFINITY
                             : static_cast<float>(bound * std::abs(traits_.distance_factor));
  }

 private:
  double of_copy(uint32_t list, const uint8_t* code, double score) {
    const ScalarQuantizer& quantizer = scalar_of(model_);
    const std::span origin = rows_of(std::span(model_.ivf->centroids), {list, 1}, query_.size());
    if (traits_.inner_product) {
      const double product = -score - dot_product(query_, origin);
      return quantizer.product_error(code, length_, product, is_hidden_) +
             kFloatError * length_ * std::sqrt(dot_product(origin, origin));
    }
    apart_ = query_;
    add_multiple(apart_, -1, origin);
    const double square = dot_product(apart_, apart_);
    const double terms = square + quantizer.squared_length(code);
    return 2 * quantizer.product_error(code, std::sqrt(square), (terms - score) / 2, is_hidden_) +
           kFloatError * terms;
  }

  const Model& model_;
  MetricTraits traits_;
  std::vector<float> query_;
  double length_ = 0;  // before it is normalised
  bool is_hidden_ = false;
  std::vector<float> apart_;
};

void bound_errors(const InvertedLists& invlists, const Rows& queries, const HostResults& hits,
                  std::span<float> errors, Call& call) {
  const Model& model = *invlists.model();
  std::vector<Location> locations;
  for (const int64_t id : hits.ids) {
    if (id != kNoHit) locations.push_back(*invlists.find(id));
  }
  std::vector<uint32_t> lists(locations.size());
  std::vector<uint8_t> codes(locations.size() * model.code_bytes());
  read_rows(invlists, locations, {.count = std::ssize(locations), .lists = lists, .codes = codes},
            call);

  std::vector<int64_t> first_rows(queries.count);
  std::exclusive_scan(hits.counts.begin(), hits.counts.end(), first_rows.begin(), int64_t{0});
  invlists.context().threads().parallel_for(queries.count, [&](int64_t query) {
    call.checkpoint();
    if (hits.counts[query] == 0) return;
    ErrorBounds bounds(invlists, queries.slice(query, 1));
    for (int64_t i = 0, row = first_rows[query]; i < hits.counts[query]; ++i, ++row) {
      const int64_t slot = query * hits.k + i;
      errors[slot] = bounds.of(lists[row], &codes[row * model.code_bytes()], hits.distances[slot]);
    }
  });
}

}  // namespace

void search_candidates(const View& view, const Rows& queries, SearchOptions options,
                       const Results& results, float* errors, Call& call) {
  const Model* coded =
      view.trained() && !is_flat(view.settings()) ? view.invlists()->model().get() : nullptr;
  if (view.settings().kind == GPUANN_KIND_IVF_PQ) {
    refuse("the index has no error bounds: they need GPUANN_KIND_IVF_SCALAR or GPUANN_KIND_AUTO");
  }
  if (options.given.rerank > 0)
    refuse("rerank is ", options.given.rerank,
           ", but candidates are left to the caller to re-rank");
  options.given.rerank = GPUANN_OFF;
  check_search(view.settings(), options);
  options.given.scan = 0;
  options.scan = Scan::query_major;  // the other rounds more than the bounds allow

  // A piece's queries and codes take about as much memory as its results may.
  constexpr int64_t kSlotBytes = 16;
  const int64_t code_bytes = coded != nullptr ? coded->code_bytes() : 0;
  const int64_t most =
      most_queries_on_host(results.k * (3 + code_bytes / kSlotBytes) + queries.dimension / 4);
  Context& context = *view.context();
  for_each_piece(queries.count, most, [&](Piece piece) {
    Rows rows = queries.slice(piece.start, piece.count);
    std::vector<float> on_host(ceil_div(rows.bytes(), sizeof(float)));
    context.download(on_host.data(), rows.data, rows.bytes(), call);
    rows.data = on_host.data();
    HostResults hits(piece.count, results.k);
    std::vector<float> bounds(hits.ids.size());
    {
      QuietCall quiet(call);
      options.first_query = piece.start;
      search_index(view, rows, options, hits.results(), quiet);
      if (coded != nullptr) bound_errors(*view.invlists(), rows, hits, bounds, quiet);
    }
    const auto upload = [&](auto* to, const auto& from) {
      if (to != nullptr) context.upload(to, from.data(), std::span(from).size_bytes(), call);
    };
    const Results out = results.from(piece.start);
    upload(out.ids, hits.ids);
    upload(out.distances, hits.distances);
    upload(out.counts, hits.counts);
    upload(errors + piece.start * results.k, bounds);
    call.report(kSearchTask, piece.end(), queries.count);
  });
}

}  // namespace gpuann
