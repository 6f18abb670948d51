#include "tests/scalar/judging.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace gpuann::test {
namespace {

// A product is off by about 1% of |q| |r| / sqrt(components), and is allowed five times that.
constexpr double kByteError = 0.05;

// Of any copy: its code ends in the squared length.
double longest_residual(const Index& index, const Matrix& rows) {
  const Bytes codes = index.encode(rows).codes;
  const size_t code_bytes = index.info().code_bytes;
  double longest = 0;
  for (size_t end = code_bytes; end <= codes.size(); end += code_bytes) {
    float square = 0;
    std::memcpy(&square, &codes[end - sizeof square], sizeof square);
    longest = std::max<double>(longest, std::sqrt(square));
  }
  return longest;
}

double distance_between(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow(double{a[i]} - b[i], 2);
  return std::sqrt(sum);
}

// The error that is allowed in a query's scores. A device may round it less any point among the
// rows.
double allowed_error(const gpuann_index_options& options, const Matrix& rows,
                     std::span<const float> query, double residual) {
  const double product = kByteError * residual / std::sqrt(options.components);
  if (options.metric == GPUANN_METRIC_COSINE) return 2 * product + 1e-6;
  const double length = distance_between(query, Floats(query.size()));
  if (options.metric == GPUANN_METRIC_INNER_PRODUCT) return length * (product + 1e-5 * length);
  double farthest = 0;
  for (int64_t i = 0; i < std::min<int64_t>(rows.rows, 20); ++i)
    farthest = std::max(farthest, distance_between(query, rows.row(i)));
  return farthest * (2 * product + 1e-5 * farthest);
}

}  // namespace

ScalarReference::ScalarReference(const Index& index, const Matrix& rows, const Matrix& queries,
                                 int64_t k, const gpuann_search_options& options)
    : metric_(index.options().metric) {
  constexpr int64_t kFirstQueries = 6;
  constexpr int64_t kLaterStep = 37;
  const Index copy = index.copy_to(Context("cpu:reference"));
  const double residual = longest_residual(index, rows.slice(0, std::min<int64_t>(rows.rows, 500)));
  for (int64_t query = 0; query < queries.rows; query += query < kFirstQueries ? 1 : kLaterStep) {
    const Matrix asked = queries.slice(query, 1);
    Answer& answer = answers_[query];
    answer.ids = copy.search(asked, k, options).ids_of(0);
    const Hits all = copy.search(asked, index.info().rows, options);
    for (int64_t rank = 0; rank < all.counts[0]; ++rank)
      answer.scores[all.ids[rank]] = all.distances[rank];
    answer.magnitude = allowed_error(index.options(), rows, asked.values, residual);
  }
}

Verdict ScalarReference::accepts(const Hits& hits) const {
  const double sign = metric_ == GPUANN_METRIC_INNER_PRODUCT ? -1 : 1;
  for (const auto& [query, answer] : answers_) {
    if (query >= hits.queries()) break;
    if (hits.counts[query] != std::ssize(answer.ids))
      return failure("query ", query, " has ", hits.counts[query], " hits, not ",
                     answer.ids.size());
    for (int64_t rank = 0; rank < hits.counts[query]; ++rank) {
      const int64_t slot = query * hits.k + rank;
      const auto known = answer.scores.find(hits.ids[slot]);
      const double last = answer.scores.at(answer.ids.back());
      if (known != answer.scores.end() &&
          std::abs(hits.distances[slot] - known->second) <= answer.magnitude &&
          sign * (known->second - last) <= 2 * answer.magnitude)
        continue;
      return failure("query ", query, ", rank ", rank, ": the reference scores it ",
                     known != answer.scores.end() ? known->second : kNaN, " and its last ", last,
                     ", give or take ", answer.magnitude, "; ", excerpt(hits, query, rank));
    }
  }
  return well_formed(hits, metric_);
}

Verdict scalar_scans_agree(const Index& index, const Matrix& rows, const Matrix& queries, int64_t k,
                           gpuann_search_options options) {
  options.rerank = GPUANN_OFF;
  const ScalarReference reference(index, rows, queries, k, options);
  Verdict verdict{true,
                  text(describe(index), ", ", index.options().components, " components, k ", k)};
  for (const int32_t scan : kScalarScans) {
    options.scan = scan;
    for (const int64_t batch : {int64_t{1}, int64_t{16}, queries.rows}) {
      const Matrix asked = queries.slice(0, std::min(3 * batch, queries.rows));
      verdict.include(catching([&] {
                        return reference.accepts(index.search_in_batches(asked, batch, k, options));
                      }),
                      text(scan_name(scan), " scan, batch ", batch));
    }
  }
  return verdict;
}

Matrix low_rank(int64_t rows, int32_t dimension, uint64_t seed, int32_t latent, float noise) {
  constexpr uint64_t kMapSeed = 77;
  const Matrix map =
      scaled(normal(latent, dimension, kMapSeed), 1 / std::sqrt(static_cast<float>(latent)));
  const Matrix weights = clustered(rows, latent, seed, 50, 1);
  Matrix matrix = scaled(normal(rows, dimension, ~seed), noise);
  for (int64_t row = 0; row < rows; ++row) {
    for (int32_t j = 0; j < latent; ++j) {
      const float weight = weights.row(row)[j];
      std::ranges::transform(matrix.row(row), map.row(j), matrix.row(row).begin(),
                             [weight](float sum, float each) { return sum + weight * each; });
    }
  }
  return matrix;
}

}  // namespace gpuann::test
